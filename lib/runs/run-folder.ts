/** The folder that a run writes. docs/run-folder.md describes each file. */

import fs from 'node:fs';
import path from 'node:path';
import { stringify } from 'yaml';
import { resolvePath } from '../config/files';
import { FILE_KEYS } from '../config/load';
import { checkManifest, manifestText } from '../config/manifest';
import type { Settings } from '../config/schema';
import { GIVEN_IN_CODE } from '../support/import-file';
import { InputError, messageOf } from '../types/errors';

const FORMAT_VERSION = 1;
const MANIFEST = 'run.json';
const CONFIG = 'config.yaml';
const ADAPTER = 'adapter';

export interface StoredRun {
  configFile: string;
  adapter: string;
}

export function isRunFolder(folder: string): boolean {
  const manifest = path.join(resolvePath(folder), MANIFEST);
  if (fs.existsSync(manifest)) checkManifest(manifest, FORMAT_VERSION);
  return fs.existsSync(manifest);
}

/** Undefined if `folder` is not a run folder. */
export function openRun(folder: string): StoredRun | undefined {
  if (!isRunFolder(folder)) return undefined;
  const at = (name: string): string => path.join(resolvePath(folder), name);
  if (fs.existsSync(at(ADAPTER))) return { configFile: at(CONFIG), adapter: at(ADAPTER) };
  throw new InputError(
    `The run in ${folder} has saved no adapter. If it is still going, wait for its first checkpoint.`,
  );
}

export function datedRunFolder(): string {
  return `runs/${new Date().toISOString().replace(/[:.]/g, '-')}`;
}

export class RunWriter {
  readonly adapter: string;

  private constructor(
    readonly folder: string,
    private readonly madeFolder: boolean,
  ) {
    this.adapter = this.at(ADAPTER);
  }

  /** Claims a folder that is new or empty. Of two runs that race for it, one is refused. */
  static claim(folder: string): RunWriter {
    try {
      const madeFolder = fs.mkdirSync(folder, { recursive: true }) !== undefined;
      if (fs.readdirSync(folder).length > 0)
        throw new Error('it is not empty, and a run is never overwritten');
      const writer = new RunWriter(folder, madeFolder);
      fs.writeFileSync(writer.at(MANIFEST), manifestText(FORMAT_VERSION), { flag: 'wx' });
      return writer;
    } catch (cause) {
      throw new InputError(
        `Cannot write a run to ${folder}: ${messageOf(cause)}. Choose another --out.`,
        { cause },
      );
    }
  }

  /** What was given in code cannot be saved, and is marked. `out` is left out, so that the file can start another run. */
  writeConfig({ out: _, ...settings }: Settings): void {
    const marked: Record<string, unknown> = { ...settings };
    for (const [name, keys] of Object.entries(FILE_KEYS)) {
      const section = { ...(marked[name] as Record<string, unknown>) };
      for (const key of keys) if (section[key] instanceof Object) section[key] = GIVEN_IN_CODE;
      marked[name] = section;
    }
    const saveable = (key: unknown, value: unknown): unknown =>
      typeof value !== 'function' ? value : key === 'use' ? GIVEN_IN_CODE : undefined;
    fs.writeFileSync(this.at(CONFIG), stringify(marked, saveable));
  }

  append(log: 'metrics' | 'episodes' | 'evaluations', records: readonly object[]): void {
    fs.appendFileSync(
      this.at(`${log}.jsonl`),
      records.map((record) => `${JSON.stringify(record)}\n`).join(''),
    );
  }

  /** Frees the folder again, for a run that failed before it learnt anything. */
  abandon(): void {
    for (const name of [CONFIG, 'evaluations.jsonl', MANIFEST])
      fs.rmSync(this.at(name), { force: true });
    if (this.madeFolder && fs.readdirSync(this.folder).length === 0) fs.rmdirSync(this.folder);
  }

  private at(name: string): string {
    return path.join(this.folder, name);
  }
}
