import { createHash } from 'node:crypto';

/** A 48-bit seed for the random stream that `keys` name. No stream depends on another's use. */
export function deriveSeed(...keys: (string | number)[]): number {
  return createHash('sha256').update(keys.join('/')).digest().readUIntBE(0, 6);
}
