import { createHash } from 'node:crypto';

/** A 48-bit seed for the random stream that `keys` name. No stream depends on another's use. */
export function deriveSeed(...keys: (string | number)[]): number {
  return createHash('sha256').update(keys.join('/')).digest().readUIntBE(0, 6);
}

/** The indices below `count`, in the random order that `keys` name. */
export function shuffled(count: number, ...keys: (string | number)[]): number[] {
  return Array.from({ length: count }, (_, index) => ({ index, key: deriveSeed(...keys, index) }))
    .sort((a, b) => a.key - b.key)
    .map(({ index }) => index);
}
