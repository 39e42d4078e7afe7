import fs from 'node:fs';
import { createJiti } from 'jiti';
import type { Settings } from '../config/schema';
import { didYouMean } from '../config/suggest';
import type { Task } from '../rollout/checked-env';
import type { EnvFactory } from '../types/env';
import { InputError, messageOf, show } from '../types/errors';
import { Blackjack } from './blackjack';
import { EzPoints } from './ezpoints';
import { FrozenLake } from './frozenlake';
import { NumberLine } from './numberline';
import { Sokoban } from './sokoban';

const BUILT_IN = new Map<string, EnvFactory>([
  ['numberline', NumberLine],
  ['ezpoints', EzPoints],
  ['blackjack', Blackjack],
  ['frozenlake', FrozenLake],
  ['sokoban', Sokoban],
]);

async function importFactory(file: string): Promise<EnvFactory> {
  if (!fs.existsSync(file)) {
    throw new InputError(
      `task.env: there is no file ${file}. A path in a config file starts from that file's folder.`,
    );
  }
  let exported: unknown;
  try {
    const module = await createJiti(file, { interopDefault: false }).import<{ default?: unknown }>(
      file,
    );
    exported = module?.default ?? module;
  } catch (cause) {
    throw new InputError(`task.env: ${file} failed to load: ${messageOf(cause)}`, { cause });
  }
  if (typeof exported === 'function') return exported as EnvFactory;
  throw new InputError(
    `task.env: the default export of ${file} must be a class, or a function that makes an environment, ` +
      `because many episodes run at once. It is ${show(exported)}.`,
  );
}

export async function loadTask({ task }: Settings): Promise<Task> {
  if (!task)
    throw new InputError('The config has no task. Add one, such as `task: { env: numberline }`.');
  const { env, ...rest } = task;
  if (typeof env === 'function') return { name: env.name || 'task.env', factory: env, ...rest };
  const factory = env.includes('/') ? await importFactory(env) : BUILT_IN.get(env);
  if (factory) return { name: env, factory, ...rest };
  const names = [...BUILT_IN.keys()];
  throw new InputError(
    `task.env: there is no built-in environment ${show(env)}.${didYouMean(env, names)} ` +
      `Give one of ${names.join(', ')}, or a file such as ./my-env.ts.`,
  );
}
