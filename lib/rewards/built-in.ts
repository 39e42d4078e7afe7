import { isDeepStrictEqual } from 'node:util';
import { z } from 'zod';
import { didYouMean } from '../config/suggest';
import { MACHINE_TASKS, pattern } from '../config/task-schema';
import { validate } from '../config/validate';
import { count, nonNegative } from '../config/values';
import { parseToolCalls } from '../policy/tool-format';
import { compileSchema } from '../support/json-schema';
import { isRecord, tryParseJson } from '../support/plain';
import { InputError, show } from '../types/errors';
import { callsOf, textOf } from '../types/message';
import type { EvaluateResult, RewardInput } from '../types/reward';
import { afterThinking, asNumber, finalAnswer, numbersIn, unfenced } from './answers';

export interface BuiltInReward {
  (input: RewardInput): EvaluateResult;
  /** Says what a row's ground truth must be, if it is not. */
  faultOf?(truth: unknown): string | undefined;
}

const KEY = 'task.reward.options';

/** `valid` is whether the reply had an answer to judge at all. */
function verdict(right: boolean, reason: string, valid?: boolean): EvaluateResult {
  const metric = (met: boolean): { score: number; reason: string } => ({
    score: Number(met),
    reason,
  });
  const validity = valid === undefined ? {} : { validity: metric(valid) };
  return {
    score: Number(right),
    reason,
    metrics: { success: metric(right), ...validity } as EvaluateResult['metrics'],
  };
}

/** A reward against a ground truth, which `read` turns into what `judge` expects. */
function withTruth<Expected>(
  kind: string,
  read: (truth: unknown) => Expected | undefined,
  judge: (input: RewardInput, expected: Expected) => EvaluateResult,
): BuiltInReward {
  const faultOf = (truth: unknown): string | undefined =>
    read(truth) === undefined ? `must be ${kind}, not ${show(truth)}` : undefined;
  const reward = (input: RewardInput): EvaluateResult => {
    const expected = read(input.ground_truth);
    if (expected !== undefined) return judge(input, expected);
    return { score: 0, error: `ground_truth ${faultOf(input.ground_truth)}` };
  };
  return Object.assign(reward, { faultOf });
}

/** JSON has already rounded a larger number. */
const isScalar = (value: unknown): boolean =>
  typeof value === 'number'
    ? Math.abs(value) <= Number.MAX_SAFE_INTEGER
    : ['string', 'boolean'].includes(typeof value);

function exact(options: unknown): BuiltInReward {
  const { ignoreCase } = validate(
    z.strictObject({ ignoreCase: z.boolean().default(true) }),
    options,
    KEY,
  );
  const tidy = (text: unknown): string => {
    const answer = finalAnswer(String(text)).normalize().replace(/\s+/g, ' ').replace(/\.$/, '');
    return ignoreCase ? answer.toLowerCase() : answer;
  };
  const read = (truth: unknown): string[] | undefined => {
    // A table's cell holds a list as JSON.
    const listed = typeof truth === 'string' && truth.startsWith('["') && tryParseJson(truth);
    const all = Array.isArray(listed) ? [truth, ...listed] : [truth].flat();
    return all.length > 0 && all.every(isScalar) ? all.map(tidy) : undefined;
  };
  return withTruth('a text or a list of texts', read, ({ reply }, accepted) =>
    verdict(
      accepted.includes(tidy(reply)),
      `answered ${show(tidy(reply))}, for ${accepted.map(show).join(' or ')}`,
    ),
  );
}

function numeric(options: unknown): BuiltInReward {
  const { tolerance } = validate(
    z.strictObject({ tolerance: nonNegative.default(1e-6) }),
    options,
    KEY,
  );
  const read = (truth: unknown): number | undefined =>
    isScalar(truth) ? asNumber(finalAnswer(String(truth))) : undefined;
  return withTruth(
    'one number below 2^53, with a point for decimals and no unit',
    read,
    ({ reply }, expected) => {
      const given = numbersIn(finalAnswer(reply)).at(-1);
      if (given === undefined) return verdict(false, 'gave no number', false);
      return verdict(
        Math.abs(given - expected) <= tolerance,
        `answered ${given}, for ${expected}`,
        true,
      );
    },
  );
}

function regex(options: unknown): BuiltInReward {
  const flags = z
    .string()
    .regex(/^(?!.*(.).*\1)[imsu]*$/, 'must be some of i, m, s and u')
    .default('');
  const checked = validate(z.strictObject({ pattern, flags }), options, KEY);
  const compiled = new RegExp(checked.pattern, checked.flags);
  return ({ reply }) =>
    compiled.test(reply) ? { score: 1 } : { score: 0, reason: `no ${compiled}` };
}

function jsonSchema(options: unknown): BuiltInReward {
  const { schema } = validate(
    z.strictObject({ schema: z.looseObject({}).default({}) }),
    options,
    KEY,
  );
  const check = compileSchema(`${KEY}.schema`, schema, 'reply');
  return ({ reply }) => {
    const value = tryParseJson(unfenced(afterThinking(reply)));
    const fault = value === undefined ? 'is not JSON' : check(value);
    const validity = { score: Number(value !== undefined), reason: fault ?? 'fits the schema' };
    return { score: Number(!fault), reason: validity.reason, metrics: { validity } };
  };
}

const fromJson = (value: unknown): unknown =>
  typeof value === 'string' ? tryParseJson(value) : value;

/** A call in OpenAI's shape or as { name, arguments }, with its arguments parsed. */
function comparable(given: unknown): object | undefined {
  const call = isRecord(given) ? (given.function ?? given) : undefined;
  if (!isRecord(call) || typeof call.name !== 'string') return undefined;
  return { name: call.name, arguments: fromJson(call.arguments ?? {}) };
}

function toolCall(options: unknown): BuiltInReward {
  const { ordered } = validate(
    z.strictObject({ ordered: z.boolean().default(true) }),
    options,
    KEY,
  );
  const read = (truth: unknown): unknown[] | undefined => {
    const given = fromJson(truth);
    const calls = [(isRecord(given) && given.tool_calls) || given].flat().map(comparable);
    return calls.includes(undefined) ? undefined : calls;
  };
  return withTruth('a call { name, arguments } or a list of calls', read, (input, expected) => {
    const made = input.messages
      .slice(input.prompt_message_count)
      .filter(({ role }) => role === 'assistant')
      .flatMap((turn) => [...callsOf(turn), ...parseToolCalls(textOf(turn)).calls])
      .map(comparable);
    const times = (calls: unknown[], call: unknown): number =>
      calls.filter((each) => isDeepStrictEqual(each, call)).length;
    const right = ordered
      ? isDeepStrictEqual(made, expected)
      : [...made, ...expected].every((call) => times(made, call) === times(expected, call));
    return verdict(right, `called ${JSON.stringify(made).slice(0, 200)}`, made.length > 0);
  });
}

function length(options: unknown): BuiltInReward {
  const schema = z.strictObject({
    min: z.int().min(0).default(0),
    max: count(2 ** 30),
    unit: z.enum(['words', 'characters']).default('words'),
  });
  const { min, max, unit } = validate(schema, options, KEY);
  if (min > max) throw new InputError(`${KEY}: min must not be more than max.`);
  return ({ reply }) => {
    const size = unit === 'words' ? (reply.match(/\S+/g) ?? []).length : [...reply].length;
    return { score: size < min ? size / min : Math.min(1, max / size), reason: `${size} ${unit}` };
  };
}

const BUILT_IN = new Map(Object.entries({ exact, numeric, regex, jsonSchema, toolCall, length }));

export function builtInReward(name: string, options: unknown): BuiltInReward {
  const make = BUILT_IN.get(name);
  if (make) return make(options);
  const names = [...BUILT_IN.keys(), ...MACHINE_TASKS];
  throw new InputError(
    `task.reward: there is no built-in reward ${show(name)}.${didYouMean(name, names)} ` +
      `Give one of ${names.join(', ')}, or a file such as ./reward.ts.`,
  );
}
