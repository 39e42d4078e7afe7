/** What passes between the pool and its processes. */

import type { RewardMode } from '../types/reward';

export interface PooledReward {
  /** A file's absolute path, or a built-in name. */
  use: string;
  options: Record<string, unknown>;
}

export type Request =
  | { kind: 'load'; rewards: readonly PooledReward[] }
  | { kind: 'call'; id: number; reward: number; input: unknown };

export type Response =
  | { kind: 'loaded'; modes: RewardMode[] }
  | { kind: 'loadFailed'; message: string }
  /** The call waits for something, so the process has time for another. */
  | { kind: 'waiting'; id: number }
  | { kind: 'returned'; id: number; value: unknown }
  | { kind: 'threw'; id: number; message: string };

/** The pipe on which a process says that it has passed its memory limit. */
export const ALARM_FD = 4;
