import { InputError, messageOf } from '../types/errors';

/** Gives what is wrong with a value, or nothing. */
export type SchemaCheck = (value: unknown) => string | undefined;

/** `subject` is what faults call the value. */
export function compileSchema(key: string, schema: object, subject: string): SchemaCheck {
  // Loaded here, so that a task with no schema does not pay for it.
  const { Ajv2020 }: typeof import('ajv/dist/2020') = require('ajv/dist/2020');
  const ajv = new Ajv2020({ strict: false, logger: false });
  try {
    const check = ajv.compile({ ...schema, $schema: undefined });
    return (value) =>
      check(value) ? undefined : ajv.errorsText(check.errors, { dataVar: subject });
  } catch (cause) {
    throw new InputError(`${key} is not a JSON schema: ${messageOf(cause)}.`, { cause });
  }
}
