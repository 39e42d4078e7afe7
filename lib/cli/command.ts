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
