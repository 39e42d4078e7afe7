/** The program of a reward process. Its arguments are the trainer's pid and its limit in bytes. */

import path from 'node:path';
import { Worker } from 'node:worker_threads';
import { importDefault } from '../support/import-file';
import { describeThrow, InputError, messageOf, show } from '../types/errors';
import type { PointwiseReward, RewardMode } from '../types/reward';
import { defineReward } from './define';
import type { PooledReward, Request, Response } from './protocol';

type Loaded = ((input: never) => unknown) & { mode?: RewardMode };

const rewards: Loaded[] = [];
const send = (response: Response): unknown => process.send?.(response);

async function importReward(file: string): Promise<Loaded> {
  if (file.endsWith('.py'))
    throw new InputError(`task.reward: ${file} is Python. Run it as a service, and give its url.`);
  const exported = await importDefault('task.reward', file);
  try {
    return defineReward(exported as PointwiseReward);
  } catch (cause) {
    throw new InputError(
      `task.reward: the default export of ${file} is wrong. ${messageOf(cause)}`,
    );
  }
}

async function load(sources: readonly PooledReward[]): Promise<void> {
  try {
    for (const { use, options } of sources) {
      rewards.push(
        path.isAbsolute(use)
          ? await importReward(use)
          : (require('./built-in') as typeof import('./built-in')).builtInReward(use, options),
      );
    }
    send({ kind: 'loaded', modes: rewards.map(({ mode }) => mode ?? 'pointwise') });
  } catch (error) {
    send({ kind: 'loadFailed', message: messageOf(error) });
  }
}

async function call(id: number, reward: number, input: unknown): Promise<void> {
  const waiting = setImmediate(() => send({ kind: 'waiting', id }));
  try {
    const value = await rewards[reward]?.(input as never);
    try {
      send({ kind: 'returned', id, value });
    } catch {
      // What cannot be copied, such as a function, is no valid result either.
      send({ kind: 'returned', id, value: show(value) });
    }
  } catch (error) {
    send({ kind: 'threw', id, message: describeThrow(error) });
  }
  clearImmediate(waiting);
}

const [trainer, maxBytes] = process.argv.slice(2).map(Number);
new Worker(require.resolve('./watchdog'), { workerData: { trainer, maxBytes } });
process.on('message', (request: Request) =>
  request.kind === 'load' ? load(request.rewards) : call(request.id, request.reward, request.input),
);
