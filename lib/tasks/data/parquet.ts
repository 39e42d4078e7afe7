import { isRecord } from '../../support/plain';
import { InputError, messageOf } from '../../types/errors';

/** 64-bit integers become numbers, or text where a number would round them. */
function withoutBigInts(value: unknown): unknown {
  if (typeof value === 'bigint')
    return Number.isSafeInteger(Number(value)) ? Number(value) : String(value);
  if (Array.isArray(value)) return value.map(withoutBigInts);
  // A view would drag its whole page along wherever it is copied.
  if (value instanceof Uint8Array) return value.slice();
  if (!isRecord(value) || value instanceof Date) return value;
  return Object.fromEntries(
    Object.entries(value).map(([key, each]) => [key, withoutBigInts(each)]),
  );
}

export async function readParquet(file: string): Promise<unknown[]> {
  const { asyncBufferFromFile, parquetReadObjects } = await import('hyparquet');
  const { compressors } = await import('hyparquet-compressors');
  try {
    // Without `utf8: false`, a picture's bytes would be decoded as text.
    const rows = await parquetReadObjects({
      file: await asyncBufferFromFile(file),
      compressors,
      utf8: false,
    });
    return rows.map(withoutBigInts);
  } catch (cause) {
    throw new InputError(`Cannot read ${file} as Parquet: ${messageOf(cause)}.`, { cause });
  }
}
