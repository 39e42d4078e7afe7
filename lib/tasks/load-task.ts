/** From the config's names and files to a task that can be played. */

import { z } from 'zod';
import { toolSchema } from '../config/message-schema';
import type { Settings } from '../config/schema';
import { namesFile } from '../config/settings';
import { didYouMean } from '../config/suggest';
import { isMachineTask } from '../config/task-schema';
import { validate } from '../config/validate';
import { builtInReward } from '../rewards/built-in';
import type { Dataset, EnvSpec, Task } from '../rollout/task';
import { Toolbox } from '../rollout/toolbox';
import {
  GIVEN_IN_CODE,
  importDefault,
  importFunction,
  refuseUnsaved,
} from '../support/import-file';
import { isRecord } from '../support/plain';
import type { AnchorOf, Row, SimulatedUser, Tool } from '../types/agent';
import type { EnvFactory } from '../types/env';
import { InputError, show } from '../types/errors';
import { Blackjack } from './blackjack';
import { readRows } from './data/rows';
import { byFields, byPrompt, holdOut, withoutOverlap } from './data/split';
import { EzPoints } from './ezpoints';
import { FrozenLake } from './frozenlake';
import { machineOptionsOf, withMachineRewards } from './machines/entries';
import type { MachineOptions } from './machines/options';
import { machineRules } from './machines/prompt';
import { type Synthetic, syntheticRows } from './machines/synthetic';
import { NumberLine } from './numberline';
import { Sokoban } from './sokoban';

type TaskSettings = NonNullable<Settings['task']>;

const BUILT_IN = new Map<string, EnvFactory>([
  ['numberline', NumberLine],
  ['ezpoints', EzPoints],
  ['blackjack', Blackjack],
  ['frozenlake', FrozenLake],
  ['sokoban', Sokoban],
]);

const TOOL_SECONDS = 30;

async function loadEnv({ env, options, fallback }: TaskSettings): Promise<EnvSpec | undefined> {
  if (env === undefined) return undefined;
  if (typeof env === 'function')
    return { name: env.name || 'task.env', factory: env, options, fallback };
  refuseUnsaved('task.env', env);
  const expected =
    'a class, or a function that makes an environment, because many episodes run at once';
  const factory = namesFile(env)
    ? await importFunction<EnvFactory>('task.env', env, expected)
    : BUILT_IN.get(env);
  if (factory) return { name: env, factory, options, fallback };
  const names = [...BUILT_IN.keys()];
  throw new InputError(
    `task.env: there is no built-in environment ${show(env)}.${didYouMean(env, names)} ` +
      `Give one of ${names.join(', ')}, or a file such as ./my-env.ts.`,
  );
}

async function loadTools({
  tools: given,
  toolTimeoutSeconds = TOOL_SECONDS,
}: TaskSettings): Promise<Toolbox> {
  const tools = given === undefined ? [] : await importDefault('task.tools', given);
  const tool = toolSchema.extend({
    run: z.custom((run) => typeof run === 'function', 'must be a function'),
  });
  validate(
    z.object({ tools: z.array(tool) }),
    { tools },
    typeof given === 'string' ? given : 'task',
  );
  return new Toolbox(tools as Tool[], toolTimeoutSeconds);
}

/** A built-in reward knows what it needs of a row, which can be checked before any reply exists. */
export function checkTruths(rows: readonly Row[], entries: TaskSettings['reward'] = []): void {
  for (const { use, options } of entries) {
    if (typeof use !== 'string' || namesFile(use) || use === GIVEN_IN_CODE || isMachineTask(use))
      continue;
    const { faultOf } = builtInReward(use, options);
    for (const { place, groundTruth } of faultOf ? rows : []) {
      const fault =
        groundTruth === undefined
          ? 'is missing (task.columns can name its column)'
          : faultOf?.(groundTruth);
      if (fault) throw new InputError(`${place}: for the reward ${use}, ground_truth ${fault}.`);
    }
  }
}

async function loadData(
  task: TaskSettings,
  { evaluation, algorithm }: Settings,
): Promise<Dataset | undefined> {
  if (!task.data) return undefined;
  const used: Dataset['columns'][] = [];
  const read = async (key: string, source: string | readonly object[]): Promise<Row[]> => {
    const { rows, columns } = await readRows(key, source, {
      columns: task.columns,
      needsPrompt: !task.env,
      supervised: algorithm.name === 'sft',
    });
    used.push(columns);
    const answered = rows.find(({ prompt }) => prompt.at(-1)?.role === 'assistant');
    if (answered && !task.env) {
      throw new InputError(
        `${answered.place}: the messages end with the assistant's. Leave that one out, as the model is to write it.`,
      );
    }
    checkTruths(rows, task.reward);
    return rows;
  };
  const rows = await read(
    'task.data',
    isRecord(task.data)
      ? await syntheticRows(task.data as Synthetic, machineOptionsOf(task.reward) as MachineOptions)
      : (task.data as string | readonly object[]),
  );
  const identity = task.env ? byFields : byPrompt;
  const split = evaluation.data
    ? withoutOverlap(rows, await read('evaluation.data', evaluation.data), identity)
    : holdOut(rows, evaluation.holdOut ?? 0, identity);
  return { ...split, columns: used[0] ?? {} };
}

export function requireTask({ task }: Settings): TaskSettings {
  if (task) return task;
  throw new InputError(
    'The config has no task. Add one, such as `task: { data: prompts.jsonl, reward: ./reward.ts }` or `task: { env: numberline }`.',
  );
}

export async function loadTask(settings: Settings): Promise<Task> {
  const task = requireTask(settings);
  const machines = machineOptionsOf(task.reward);
  return {
    env: await loadEnv(task),
    data: await loadData(task, settings),
    toolbox: await loadTools(task),
    user: task.user ? await importFunction<SimulatedUser>('task.user', task.user) : undefined,
    anchor: task.anchor ? await importFunction<AnchorOf>('task.anchor', task.anchor) : undefined,
    rewards: withMachineRewards(task.reward ?? []),
    system: task.system ?? (machines && machineRules(machines)),
    examples: task.examples ?? [],
    history: task.history ?? !task.env,
    endPattern: task.endPattern === undefined ? undefined : new RegExp(task.endPattern),
    maxSteps: task.maxSteps,
  };
}
