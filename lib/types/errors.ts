import { inspect } from 'node:util';

/** Something that the caller gave is wrong, and the message says what to do. The CLI exits with 2. */
export class InputError extends Error {
  override name = 'InputError';
}

/** A value, short enough for an error message. */
export function show(value: unknown): string {
  const limits = { depth: 1, maxArrayLength: 6, maxStringLength: 80 };
  return inspect(value, { ...limits, breakLength: Infinity, compact: true }).slice(0, 200);
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : show(error);
}
