import { STOP_FROM_ELSEWHERE } from '../native/process-group';
import type { Progress } from './progress';

/** What a command is given. */
export interface Context {
  progress: Progress;
  /** Aborted by Ctrl-C. */
  signal: AbortSignal;
}

/** What a command has to say, for people and for `--json`. */
export interface Output {
  text: string;
  json: unknown;
  exitCode?: number;
}

export const EXIT = { failed: 1, badInput: 2, interrupted: 130 } as const;

/** Whether what was thrown is a request to stop, here or on another rank, and no fault. */
export const isStop = (error: unknown, signal: AbortSignal): boolean =>
  (signal.aborted && error === signal.reason) || error === STOP_FROM_ELSEWHERE;
