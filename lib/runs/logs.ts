import fs from 'node:fs';
import path from 'node:path';
import { isRecord, tryParseJson } from '../support/plain';
import { InputError, messageOf } from '../types/errors';
import { flush } from './durable';

const LOGS = ['metrics', 'episodes', 'exhibits', 'evaluations'] as const;

type Log = (typeof LOGS)[number];

/** A run's files of JSON lines. */
export class Logs {
  constructor(private readonly folder: string) {}

  append(log: Log, records: readonly object[]): void {
    if (records.length === 0) return;
    try {
      fs.appendFileSync(
        this.file(log),
        records.map((record) => `${JSON.stringify(record)}\n`).join(''),
      );
    } catch (cause) {
      throw new Error(
        `Cannot write ${this.file(log)}: ${messageOf(cause)}. Make room, then go on with --resume.`,
        { cause },
      );
    }
  }

  /** A run that is still going, or was killed, may end in half a line, which is left out. */
  read<Line>(log: Log): Line[] {
    const text = this.size(log) > 0 ? fs.readFileSync(this.file(log), 'utf8') : '';
    return text
      .split('\n')
      .slice(0, -1)
      .map((line, index) => {
        const parsed = tryParseJson(line);
        if (isRecord(parsed)) return parsed as Line;
        throw new InputError(
          `Line ${index + 1} of ${this.file(log)} is damaged. Mend or delete it.`,
        );
      });
  }

  /** Their sizes, once that much is on the disk. */
  mark(): Record<string, number> {
    for (const log of LOGS) if (this.size(log) > 0) flush(this.file(log));
    return Object.fromEntries(LOGS.map((log) => [log, this.size(log)]));
  }

  /** Back to a mark. A log that has been deleted since starts anew. */
  trim(sizes: Record<string, number>): void {
    const shortened = LOGS.find((log) => this.size(log) > 0 && this.size(log) < (sizes[log] ?? 0));
    if (shortened)
      throw new InputError(
        `${this.file(shortened)} is shorter than it was at the checkpoint. Restore it, or move it away.`,
      );
    for (const log of LOGS)
      if (this.size(log) > 0) fs.truncateSync(this.file(log), sizes[log] ?? 0);
  }

  private size(log: Log): number {
    return fs.statSync(this.file(log), { throwIfNoEntry: false })?.size ?? 0;
  }

  private file(log: Log): string {
    return path.join(this.folder, `${log}.jsonl`);
  }
}
