/** The folder that a run writes. docs/run-folder.md describes each file. */

import fs from 'node:fs';
import path from 'node:path';
import { stringify } from 'yaml';
import { resolvePath } from '../config/files';
import { checkManifest, manifestText } from '../config/manifest';
import type { Settings } from '../config/schema';
import { FILE_KEYS } from '../config/settings';
import { GIVEN_IN_CODE } from '../support/import-file';
import { isRecord } from '../support/plain';
import { InputError, messageOf } from '../types/errors';

const FORMAT_VERSION = 1;
const MANIFEST = 'run.json';
const CONFIG = 'config.yaml';
const ADAPTER = 'adapter';
const STAGES = 'stages';
const SEED = 'seed-';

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
  const part = fs.readdirSync(at('.')).find((name) => name === STAGES || name.startsWith(SEED));
  const remedy = part
    ? `Give the folder of one of its parts: see ${path.join(folder, part)}.`
    : 'If it is still going, wait for its first checkpoint.';
  throw new InputError(`The run in ${folder} has saved no adapter. ${remedy}`);
}

export function datedRunFolder(): string {
  return `runs/${new Date().toISOString().replace(/[:.]/g, '-')}`;
}

export class RunWriter {
  readonly adapter: string;
  /** Where a stage's merged model goes. */
  readonly merged: string;

  private constructor(
    readonly folder: string,
    private readonly madeFolder: boolean,
    /** The folder of the whole run, if this is a stage's. */
    private readonly root: string,
  ) {
    this.adapter = this.at(ADAPTER);
    this.merged = this.at('merged');
  }

  /** Claims a folder that is new or empty. Of two runs that race for it, one is refused. */
  static claim(folder: string, root = folder): RunWriter {
    try {
      const madeFolder = fs.mkdirSync(folder, { recursive: true }) !== undefined;
      if (fs.readdirSync(folder).length > 0)
        throw new Error('it is not empty, and a run is never overwritten');
      const writer = new RunWriter(folder, madeFolder, root);
      fs.writeFileSync(writer.at(MANIFEST), manifestText(FORMAT_VERSION), { flag: 'wx' });
      return writer;
    } catch (cause) {
      throw new InputError(
        `Cannot write a run to ${folder}: ${messageOf(cause)}. Choose another --out.`,
        { cause },
      );
    }
  }

  claimStage(name: string): RunWriter {
    return RunWriter.claim(this.at(path.join(STAGES, name)), this.folder);
  }

  claimSeed(seed: number): RunWriter {
    return RunWriter.claim(this.at(`${SEED}${seed}`));
  }

  writeSummary(rows: readonly object[]): void {
    fs.writeFileSync(this.at('summary.json'), `${JSON.stringify(rows, null, 2)}\n`);
  }

  /** What was given in code cannot be saved, and is marked. `out` is left out, so that the file can start another run. */
  writeConfig({ out: _, ...settings }: Settings): void {
    // An earlier stage's model is named from here, so that the folder can be moved.
    const isOwn = settings.model.startsWith(this.root + path.sep);
    const model = isOwn ? `./${path.relative(this.folder, settings.model)}` : settings.model;
    const marked: Record<string, unknown> = { ...settings, model };
    for (const [name, keys] of Object.entries(FILE_KEYS)) {
      const section = { ...(marked[name] as Record<string, unknown>) };
      for (const key of keys)
        if (section[key] instanceof Object && !(key === 'data' && isRecord(section[key])))
          section[key] = GIVEN_IN_CODE;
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

  /** If `work` fails before anything was learnt, the folder is left as it was found. */
  async guarding<Result>(work: () => Promise<Result>): Promise<Result> {
    try {
      return await work();
    } catch (error) {
      if (fs.existsSync(this.folder)) this.abandon();
      throw error;
    }
  }

  private abandon(): void {
    const stages = this.at(STAGES);
    if (fs.existsSync(stages) && fs.readdirSync(stages).length === 0) fs.rmdirSync(stages);
    const held = fs.readdirSync(this.folder);
    if (
      held.some(
        (name) => [ADAPTER, STAGES, 'metrics.jsonl'].includes(name) || name.startsWith(SEED),
      )
    )
      return;
    for (const name of [CONFIG, 'evaluations.jsonl', MANIFEST])
      fs.rmSync(this.at(name), { force: true });
    if (this.madeFolder && fs.readdirSync(this.folder).length === 0) fs.rmdirSync(this.folder);
  }

  private at(name: string): string {
    return path.join(this.folder, name);
  }
}
