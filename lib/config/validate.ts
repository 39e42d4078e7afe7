/** Checks a value against a schema, and words each fault for the person who made it. */

import { z } from 'zod';
import { InputError, show } from '../types/errors';
import { didYouMean } from './suggest';

export type KeyPath = readonly PropertyKey[];

/** Says where a key came from, such as "run.yaml:12". */
export type Locate = (path: KeyPath) => string;

const MAX_FAULTS_SHOWN = 8;

const KINDS: Record<string, string> = {
  int: 'a whole number',
  boolean: 'true or false',
  array: 'a list',
  tuple: 'a list',
  object: 'a set of keys and values',
  record: 'a set of keys and values',
};

export function dottedKeys(schema: z.core.$ZodType, prefix = ''): string[] {
  if (schema instanceof z.ZodPipe)
    return [schema.in, schema.out].flatMap((s) => dottedKeys(s, prefix));
  if (schema instanceof z.ZodArray) return dottedKeys(schema.element, prefix);
  if (
    schema instanceof z.ZodOptional ||
    schema instanceof z.ZodNullable ||
    schema instanceof z.ZodPrefault
  ) {
    return dottedKeys(schema.unwrap(), prefix);
  }
  if (!(schema instanceof z.ZodObject)) return [];
  return Object.entries(schema.shape).flatMap(([key, inner]) => [
    prefix + key,
    ...dottedKeys(inner, `${prefix}${key}.`),
  ]);
}

function requirement(issue: z.core.$ZodRawIssue): string | undefined {
  const unit = issue.origin === 'array' ? ' items' : issue.origin === 'string' ? ' characters' : '';
  const verb = unit ? 'must have' : 'must be';
  switch (issue.code) {
    case 'invalid_type':
      return `must be ${KINDS[issue.expected] ?? `a ${issue.expected}`}`;
    case 'invalid_value':
      return `must be ${issue.values.map(show).join(' or ')}`;
    case 'too_small':
      return `${verb} ${issue.inclusive ? 'at least' : 'above'} ${issue.minimum}${unit}`;
    case 'too_big':
      return `${verb} ${issue.inclusive ? 'at most' : 'below'} ${issue.maximum}${unit}`;
    default:
      return undefined;
  }
}

function describe(issue: z.core.$ZodIssue, schema: z.ZodType, locate: Locate): string[] {
  if (issue.code === 'unrecognized_keys') {
    const known = dottedKeys(schema);
    const parent = z.core.toDotPath(issue.path);
    const section = parent.replace(/\[\d+\]/g, '');
    const siblings = known.filter((key) => key.split('.').slice(0, -1).join('.') === section);
    return issue.keys.map((key) => {
      const name = parent ? `${parent}.${key}` : key;
      const hint =
        didYouMean(name, known) ||
        (siblings.length > 0 ? ` The keys here are ${siblings.join(', ')}.` : '');
      return `${locate([...issue.path, key])}: unknown key ${name}.${hint}`;
    });
  }
  const subject = `${locate(issue.path)}: ${z.core.toDotPath(issue.path) || 'the whole'}`;
  if (issue.code === 'custom' && issue.params?.complete) return [`${subject} ${issue.message}.`];
  if (issue.input === undefined) return [`${subject} is missing.`];
  return [`${subject} ${issue.message}, not ${show(issue.input)}.`];
}

export function validate<Schema extends z.ZodType>(
  schema: Schema,
  value: unknown,
  where: string | Locate,
): z.output<Schema> {
  const result = schema.safeParse(value, { reportInput: true, error: requirement });
  if (result.success) return result.data;
  const locate = typeof where === 'string' ? () => where : where;
  const faults = result.error.issues.flatMap((issue) => describe(issue, schema, locate));
  throw new InputError(faults.slice(0, MAX_FAULTS_SHOWN).join('\n'));
}

/** Options for a `refine` whose message needs no "not <value>" after it. */
export function rule(message: string, ...path: string[]): z.core.$ZodCustomParams {
  return { message, path, params: { complete: true } };
}
