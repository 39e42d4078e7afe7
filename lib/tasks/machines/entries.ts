/** The rewards `car` and `catapult` among a config's. */

import path from 'node:path';
import { isMachineTask, type RewardEntry } from '../../config/task-schema';
import { packageRoot } from '../../native/addon';
import { type MachineOptions, machineOptions } from './options';

const REWARD_FILE = path.join(packageRoot, 'dist/tasks/machines/reward.js');

/** Those of the first, if there is one. */
export function machineOptionsOf(entries: readonly RewardEntry[] = []): MachineOptions | undefined {
  const entry = entries.find(({ use }) => isMachineTask(use));
  return entry && machineOptions({ ...entry.options, task: entry.use });
}

/** Each becomes a file for the pool to load, once its options are checked. */
export function withMachineRewards(entries: readonly RewardEntry[]): RewardEntry[] {
  return entries.map((entry) => {
    const task = machineOptionsOf([entry])?.task;
    return task
      ? {
          ...entry,
          name: entry.name ?? task,
          use: REWARD_FILE,
          options: { ...entry.options, task },
        }
      : entry;
  });
}
