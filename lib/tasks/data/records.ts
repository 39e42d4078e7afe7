/** Reads a data file into records, whatever its format. */

import fs from 'node:fs';
import path from 'node:path';
import { readText } from '../../config/files';
import { refuseUnsaved } from '../../support/import-file';
import { isRecord, tryParseJson } from '../../support/plain';
import { blaming, InputError, messageOf } from '../../types/errors';
import { readParquet } from './parquet';
import { readTable, type TableHints } from './table';

export interface RawRecord {
  place: string;
  value: unknown;
}

const MAX_TEXT_BYTES = 500e6;

const numbered = (name: string, values: readonly unknown[]): RawRecord[] =>
  Array.from(values, (value, index) => ({ place: `${name}, row ${index + 1}`, value }));

function parseJson(text: string, place: (position: number) => string, remedy = ''): unknown {
  try {
    return JSON.parse(text);
  } catch (cause) {
    const position = Number(/position (\d+)/.exec(messageOf(cause))?.[1]);
    throw new InputError(`${place(position)}: not valid JSON: ${messageOf(cause)}.${remedy}`, {
      cause,
    });
  }
}

function readJsonLines(name: string, text: string): RawRecord[] {
  return text.split(/\r\n?|\n/).flatMap((line, index) => {
    if (line.trim() === '') return [];
    const place = `${name}:${index + 1}`;
    return [
      {
        place,
        value: parseJson(
          line,
          () => place,
          ' Each row must be on one line; a file that holds one list should end in .json.',
        ),
      },
    ];
  });
}

/** A list of rows, alone or as an object's only list. Many tools also save JSON Lines as .json. */
function readJsonList(name: string, text: string): RawRecord[] {
  const [first = '', second] = text.trim().split('\n', 2);
  if (second !== undefined && isRecord(tryParseJson(first))) return readJsonLines(name, text);
  const value = parseJson(text, (position) =>
    position >= 0 ? `${name}:${text.slice(0, position).split('\n').length}` : name,
  );
  const lists = isRecord(value) ? Object.values(value).filter(Array.isArray) : [value];
  if (lists.length === 1 && Array.isArray(lists[0])) return numbered(name, lists[0]);
  throw new InputError(`${name} must hold a list of rows, as in [{ "prompt": "..." }].`);
}

/** `key` is the config's, and `source` a file or the rows themselves. */
export async function readRecords(
  key: string,
  source: string | readonly unknown[],
  hints: TableHints,
): Promise<RawRecord[]> {
  if (typeof source !== 'string') {
    const remedy = 'Each episode gets a copy of its row, so a row must be plain data.';
    return numbered(key, await blaming(key, () => structuredClone(source), remedy));
  }
  refuseUnsaved(key, source);
  if (!fs.existsSync(source)) {
    throw new InputError(
      `${key}: there is no file ${source}. A path in a config file starts from that file's folder.`,
    );
  }
  const name = path.basename(source);
  const text = (): string => readText(source, MAX_TEXT_BYTES);
  switch (path.extname(name).toLowerCase()) {
    case '.jsonl':
    case '.ndjson':
      return readJsonLines(name, text());
    case '.json':
      return readJsonList(name, text());
    case '.csv':
    case '.tsv':
    case '.txt':
      return readTable(name, text(), hints);
    case '.parquet':
      return numbered(name, await readParquet(source));
    default:
      throw new InputError(
        `${key}: ${source} must be a .jsonl, .json, .csv, .tsv or .parquet file.`,
      );
  }
}
