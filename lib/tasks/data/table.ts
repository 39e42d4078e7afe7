/** CSV and TSV as spreadsheets save them: any usual separator, a title above, empty rows and columns. */

import { type Info, parse } from 'csv-parse/sync';
import { InputError, messageOf, show } from '../../types/errors';
import { columnKey } from './columns';
import type { RawRecord } from './records';

/** As `columnKey` spells them. */
export interface TableHints {
  /** The header is the row that holds the most of these names. */
  known: readonly string[];
  /** The columns that hold a ground truth. */
  truths: readonly string[];
}

interface Line {
  cells: string[];
  number: number;
}

const SEPARATORS = [',', ';', '\t', '|'];
const MAX_ROWS_ABOVE_HEADER = 20;

function split(text: string, delimiter: string, most?: number): Line[] {
  const options = { delimiter, to: most, info: true, relax_column_count: true, relax_quotes: true };
  const records = parse(text, options) as unknown as { record: string[]; info: Info }[];
  return records
    .map(({ record }, index) => ({
      cells: // A cell of several lines may be code, whose first line's indentation counts.
        record.map((cell) => (cell.trim().includes('\n') ? cell.trimEnd() : cell.trim())),
      number: (records[index - 1]?.info.lines ?? 0) + 1,
    }))
    .filter(({ cells }) => cells.some(Boolean));
}

function findHeader(text: string, { known }: TableHints): { separator: string; number: number } {
  let best = { separator: ',', number: 0, named: -1, width: 0 };
  for (const separator of SEPARATORS) {
    let top: Line[];
    try {
      top = split(text, separator, MAX_ROWS_ABOVE_HEADER + 1);
    } catch {
      // Either the quotes make sense with another separator, or the whole parse will say why not.
      continue;
    }
    for (const { cells, number } of top) {
      const named = cells.filter((cell) => known.includes(columnKey(cell))).length;
      const width = cells.filter(Boolean).length;
      if (named > best.named || (named === best.named && width > best.width))
        best = { separator, number, named, width };
    }
  }
  return best;
}

function toRecord(name: string, header: readonly string[], { cells, number }: Line): RawRecord {
  const place = `${name}:${number}`;
  const stray = cells.findLast((cell, column) => cell !== '' && column >= header.length);
  if (stray) {
    throw new InputError(
      `${place}: the row has more cells than the header's ${header.length}, such as ${show(stray)}. ` +
        'Put a cell that holds the separator in double quotes.',
    );
  }
  // A column is also found under its name in lower case, however the header spells it.
  const entries = header.flatMap((column, index) =>
    column && cells[index] ? [column, column.toLowerCase()].map((key) => [key, cells[index]]) : [],
  );
  return { place, value: Object.fromEntries(entries) };
}

/** A spreadsheet that separates by semicolons writes 1.5 as 1,5, which may also be a list or 1,500. */
function refuseDecimalCommas(
  name: string,
  header: readonly string[],
  rows: readonly Line[],
  { truths }: TableHints,
): void {
  for (const [index, column] of header.entries()) {
    if (!truths.includes(columnKey(column))) continue;
    const row = rows.find(({ cells }) => /^-?[\d.]+,\d+$/.test(cells[index] ?? ''));
    if (!row) continue;
    throw new InputError(
      `${name}:${row.number}: ${column} is ${show(row.cells[index])}, whose comma may or may not mark decimals. ` +
        'Write decimals with a point, or save the file with commas between its cells.',
    );
  }
}

export function readTable(name: string, given: string, hints: TableHints): RawRecord[] {
  const text = given.replace(/\r\n?/g, '\n').replace(/^"?sep=."?$/im, '');
  const { separator, number } = findHeader(text, hints);
  let lines: Line[];
  try {
    lines = split(text, separator).filter((line) => line.number >= number);
  } catch (cause) {
    const opened = Number((cause as { records?: number }).records);
    const line = opened > 0 ? split(text, separator, opened).at(-1)?.number : undefined;
    throw new InputError(
      `${name}${line ? `, after line ${line}` : ''}: ${messageOf(cause)}. A quote within a quoted cell is written twice.`,
      { cause },
    );
  }
  const [first, ...rest] = lines;
  if (!first) return [];
  const header = first.cells;
  const keys = header.filter(Boolean).map(columnKey);
  const twice = keys.find((key, index) => keys.indexOf(key) < index);
  if (twice) throw new InputError(`${name}:${first.number}: two columns are called ${twice}.`);
  // Files that were joined repeat their header.
  const rows = rest.filter(({ cells }) => cells.join() !== header.join());
  if (separator === ';') refuseDecimalCommas(name, header, rows, hints);
  return rows.map((line) => toRecord(name, header, line));
}
