/** Loads task plug-ins and calls them. The built-in ones and a user's own take the same path. */

import path from 'node:path';
import { BUILT_IN_TASKS, builtInTask, isTaskPlugIn } from '../config/task-plug-ins';
import type { RewardEntry } from '../config/task-schema';
import { validate } from '../config/validate';
import { packageRoot } from '../native/addon';
import { withinSeconds } from '../support/concurrency';
import { importDefault } from '../support/import-file';
import { canonicalJson } from '../support/plain';
import { blaming, InputError, show } from '../types/errors';
import type { RenderInput, Rendering, TaskPlugIn } from '../types/task-plug-in';
import { plugInSchema, renderingSchema } from './plug-in-schema';

const RENDER_SECONDS = 60;

/** The stages and seeds of a run ask for the same rows, which may be slow to make. */
let latestRows: { key: string; rows: object[] } | undefined;

/** `use` is a built-in name, or a file's absolute path. */
export async function importPlugIn(use: string): Promise<TaskPlugIn> {
  const builtIn = builtInTask(use);
  const exported = builtIn
    ? require(`./${builtIn.module}`).default
    : await importDefault('The task plug-in', use);
  const plugIn = typeof exported === 'function' ? { reward: exported } : exported;
  validate(plugInSchema, plugIn, `The default export of ${use}`);
  return plugIn;
}

export const builtInPlugIns = (): Promise<TaskPlugIn[]> =>
  Promise.all([...BUILT_IN_TASKS.keys()].map(importPlugIn));

/** A plug-in with the options that a config gave it. An error names the plug-in and the member. */
export class ConfiguredPlugIn {
  private constructor(
    private readonly use: string,
    private readonly plugIn: TaskPlugIn,
    private readonly options: Record<string, unknown>,
  ) {}

  /** Checks every plug-in among the rewards. The first is the task's, and the rest only score. */
  static async among(rewards: readonly RewardEntry[] = []): Promise<ConfiguredPlugIn | undefined> {
    let first: ConfiguredPlugIn | undefined;
    for (const { use, options } of rewards) {
      if (typeof use !== 'string' || !isTaskPlugIn(use)) continue;
      const plugIn = await importPlugIn(use);
      await blaming(`${use}: task.reward.options`, () => plugIn.checkOptions?.(options));
      first ??= new ConfiguredPlugIn(use, plugIn, options);
    }
    return first;
  }

  get completions(): TaskPlugIn['completions'] {
    return this.plugIn.completions;
  }

  async system(): Promise<string | undefined> {
    const { use, plugIn, options } = this;
    const system = await blaming(`${use}: system`, () => plugIn.system?.(options));
    if (!plugIn.system || typeof system === 'string') return system;
    throw new InputError(`${use}: system must give a text, not ${show(system)}.`);
  }

  async rows(count: number, seed: number): Promise<object[]> {
    const { use, plugIn, options } = this;
    if (!plugIn.rows)
      throw new InputError(`task.data cannot be synthetic, as ${use} has no rows function.`);
    const key = canonicalJson([use, count, seed, options]);
    if (latestRows?.key === key) return latestRows.rows;
    const rows = await blaming(`${use}: rows`, () => plugIn.rows?.({ count, seed }, options));
    if (!Array.isArray(rows) || rows.length !== count)
      throw new InputError(`${use}: rows must give a list of ${count} rows, not ${show(rows)}.`);
    latestRows = { key, rows };
    return rows;
  }

  async render(episode: Omit<RenderInput, 'options'>): Promise<Rendering> {
    const { use, plugIn, options } = this;
    if (!plugIn.render) return {};
    // A copy, so that it cannot change a row that will be trained on again.
    const input = structuredClone({ ...episode, options });
    const rendering = await blaming(`${use}: render`, () =>
      withinSeconds(RENDER_SECONDS, Promise.resolve(plugIn.render?.(input))),
    );
    return validate(renderingSchema, rendering ?? {}, `${use}: the result of render`);
  }
}

/** The built-in columns need no reward, as a config may learn from them and score nothing. */
export async function completionColumns(
  own?: ConfiguredPlugIn,
): Promise<NonNullable<TaskPlugIn['completions']>> {
  const builtIn = (await builtInPlugIns()).map(({ completions }) => completions);
  return Object.assign({}, ...builtIn, own?.completions);
}

/** The compiled file of a module in this folder, for a worker to load. */
export const builtFile = (module: string): string =>
  path.join(packageRoot, 'dist/tasks', `${module}.js`);

/** For the reward workers, which load a built-in plug-in from its file as they would a user's. */
export const withPlugInFiles = (rewards: readonly RewardEntry[]): RewardEntry[] =>
  rewards.map((entry) => {
    const builtIn = builtInTask(entry.use);
    if (!builtIn) return entry;
    return { ...entry, name: entry.name ?? String(entry.use), use: builtFile(builtIn.module) };
  });
