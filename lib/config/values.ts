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

const UNITS: Record<string, number> = { mb: 1e6, gb: 1e9, mib: 2 ** 20, gib: 2 ** 30 };

function toBytes(given: string | number): number {
  const [, amount, unit = ''] = /^([\d.]+) *([a-z]+)$/.exec(String(given).toLowerCase()) ?? [];
  return typeof given === 'number' ? given : Number(amount) * Number(UNITS[unit]);
}

/** So small a bare number can only have been meant in another unit. */
export const bytes = z
  .custom<string | number>(
    (given) => toBytes(given as string) >= 1e6 && toBytes(given as string) < 2 ** 53,
    'must be a size such as 12GB or 1500MB',
  )
  .transform(toBytes);
