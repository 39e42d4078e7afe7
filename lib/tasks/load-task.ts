/** From the config's names and files to a task that can be played. */

import { openAgent } from '../agents/open-agent';
import { algorithmOf } from '../algorithms';
import { isOpenEnv } from '../config/outside-servers';
import type { Settings } from '../config/schema';
import { namesFile } from '../config/settings';
import { didYouMean } from '../config/suggest';
import { BUILT_IN_ENV_MODULES } from '../config/task-plug-ins';
import type { CodeSources } from '../rollout/load-code';
import type { Task } from '../rollout/task';
import { TaskCode } from '../rollout/task-code';
import { refuseUnsaved } from '../support/import-file';
import { withoutSecrets } from '../support/secrets';
import type { EnvFactory } from '../types/env';
import { InputError, show } from '../types/errors';
import type { Notices } from '../types/notices';
import { Arithmetic } from './games/arithmetic';
import { Blackjack } from './games/blackjack';
import { EzPoints } from './games/ezpoints';
import { FrozenLake } from './games/frozenlake';
import { NumberLine } from './games/numberline';
import { Sokoban } from './games/sokoban';
import { loadData } from './load-data';
import { builtFile, ConfiguredPlugIn, withPlugInFiles } from './plug-ins';

type TaskSettings = NonNullable<Settings['task']>;

const BUILT_IN = new Map<string, EnvFactory | string>([
  ['numberline', NumberLine],
  ['ezpoints', EzPoints],
  ['blackjack', Blackjack],
  ['frozenlake', FrozenLake],
  ['sokoban', Sokoban],
  ['arithmetic', Arithmetic],
  ...[...BUILT_IN_ENV_MODULES].map(([name, module]) => [name, builtFile(module)] as const),
]);

const TOOL_SECONDS = 30;
/** Long enough for a step that builds an image or runs a test suite. */
const ENV_SECONDS = 3600;

async function envOf(
  { env, options, fallback }: TaskSettings,
  signal?: AbortSignal,
): Promise<CodeSources['env']> {
  if (env === undefined) return undefined;
  if (isOpenEnv(env)) {
    const { openEnvAt } = require('./openenv/openenv') as typeof import('./openenv/openenv');
    const source = await openEnvAt(env.openenv, signal);
    return { name: withoutSecrets(env.openenv), source, options, fallback };
  }
  if (typeof env === 'function')
    return { name: env.name || 'task.env', source: env, options, fallback };
  refuseUnsaved('task.env', env);
  const source = namesFile(env) ? env : BUILT_IN.get(env);
  if (source) return { name: env, source, options, fallback };
  const names = [...BUILT_IN.keys()];
  throw new InputError(
    `task.env: there is no built-in environment ${show(env)}.${didYouMean(env, names)} ` +
      `Give one of ${names.join(', ')}, or a file such as ./my-env.ts.`,
  );
}

const nameOf = (key: string, given: unknown): string | undefined =>
  typeof given === 'string' ? given : given ? key : undefined;

export function requireTask({ task }: Pick<Settings, 'task'>): TaskSettings {
  if (task) return task;
  throw new InputError(
    'The config has no task. Add one, such as `task: { data: prompts.jsonl, reward: ./reward.ts }` or `task: { env: numberline }`.',
  );
}

/** That of the config, or else that of the task's plug-in. It loads no data and no environment. */
export async function systemMessageOf(task: TaskSettings): Promise<string | undefined> {
  return task.system ?? (await ConfiguredPlugIn.among(task.reward))?.system();
}

/** The caller must close the task's `code`, as a RolloutWorker does. */
export async function loadTask(settings: Settings, notices: Notices = {}): Promise<Task> {
  const task = requireTask(settings);
  const plugIn = await ConfiguredPlugIn.among(task.reward);
  const system = task.system ?? (await plugIn?.system());
  const {
    tools,
    user,
    anchor,
    toolTimeoutSeconds = TOOL_SECONDS,
    envTimeoutSeconds = ENV_SECONDS,
  } = task;
  const env = await envOf(task, notices.signal);
  const rewards = withPlugInFiles(task.reward ?? []);
  const code = await TaskCode.start(
    { env, tools, user, anchor, toolSeconds: toolTimeoutSeconds },
    { envSeconds: envTimeoutSeconds, memoryMb: task.memoryMb },
    notices,
  );
  const orClose = async (error: unknown): Promise<never> => {
    await code.close();
    throw error;
  };
  const use = { model: settings.model, needsReward: algorithmOf(settings).needs.reward };
  const agent = await openAgent(task, use, code).catch(orClose);
  const data = await loadData(task, settings, notices).catch(orClose);
  return {
    env: env && { name: env.name, fallback: env.fallback },
    data,
    toolbox: { schemas: code.tools },
    user: nameOf('task.user', user),
    anchor: nameOf('task.anchor', anchor),
    agent,
    code,
    rewards,
    system,
    examples: task.examples ?? [],
    history: task.history ?? !task.env,
    endPattern: task.endPattern === undefined ? undefined : new RegExp(task.endPattern),
    maxSteps: task.maxSteps,
  };
}
