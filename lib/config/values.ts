/** Pieces that the config's schemas share. */

import { z } from 'zod';

export const count = (most: number): z.ZodInt => z.int().min(1).max(most);
export const fraction = z.number().min(0).max(1);
export const positive = z.number().positive();
export const nonNegative = z.number().min(0);
export const name = z.string().min(1);

/** A file, or in code what the file would export. */
export function fileOr<Value>(what: string): z.ZodCustom<string | Value, string | Value> {
  return z.custom<string | Value>(
    (given) =>
      typeof given === 'string'
        ? given !== ''
        : typeof given === 'function' || given instanceof Object,
    `must be ${what}`,
  );
}
