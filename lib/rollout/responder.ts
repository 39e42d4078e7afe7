/** One instance of a task's code: an environment, or tools, a simulated user and an anchor, or all of them. */

import type { EpisodeContext } from '../types/agent';
import type { Observation } from '../types/env';
import type { Message, ToolCall } from '../types/message';
import type { Move, MoveResult, OpenActions } from './checked-env';
import type { ToolAnswers } from './toolbox';

export interface WorldState {
  env: unknown;
  shared: EpisodeContext['state'];
}

export interface Opening {
  seed: number;
  /** Absent if the task has no data. */
  row?: Record<string, unknown>;
  ground_truth: unknown;
}

export interface AnchorInput {
  messages: Message[];
  observation: Message[];
}

/** It plays one episode at a time, in this process or in a worker. A call that hangs or crashes throws a Breakdown. */
export interface Responder {
  /** Whether the environment has these methods. */
  readonly parses: boolean;
  readonly savesState: boolean;
  actions(): OpenActions;
  /** Gives the first observation, if there is an environment. */
  reset(opening: Opening): Promise<Observation | undefined>;
  step(move: Move, open: OpenActions): Promise<MoveResult>;
  callTools(calls: readonly ToolCall[], signal?: AbortSignal): Promise<ToolAnswers>;
  /** Undefined ends the episode. */
  askUser(messages: Message[]): Promise<string | undefined>;
  /** That of `task.anchor` or else of the environment, if either gives one. */
  anchor(input: AnchorInput): Promise<string | undefined>;
  /** The reply of the environment's expert, if it has one. */
  demonstrate(): Promise<string | undefined>;
  saveState(): Promise<WorldState>;
  restoreState(state: WorldState): Promise<void>;
  close(): Promise<void>;
}
