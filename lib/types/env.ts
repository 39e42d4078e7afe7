import type { Message } from './message';

/** All that the model sees at a turn or, with `task.history`, what is new. A string is a user message. */
export type Observation = string | readonly Message[];

export interface StepResult {
  /** May be left out when `terminated`. */
  observation?: Observation;
  reward: number;
  /** The task itself ended. */
  terminated: boolean;
  /** A time limit ended it, so the last observation still has a value. */
  truncated?: boolean;
  /** `success` is read on the last turn, for the success rate. */
  info?: { success?: boolean; [key: string]: unknown };
}

/** Gymnasium's shape. An instance plays one episode at a time, and is reset for the next. */
export interface Env<Action = string> {
  /**
   * The texts that end the model's thought and act; each must be one token. With a list, `step`
   * receives the text; with a map, its value. With neither, `step` receives the whole reply.
   * It is read before every turn, so it may list just the legal moves.
   */
  readonly actions?: readonly string[] | Readonly<Record<string, Action>>;
  /** For replies in free text: the action that a reply names, or nothing if it names none. */
  parse?(reply: string): Action | null | undefined;
  /** Equal for equal states, however they were reached. GiGPO compares the turns that share one. */
  anchor?(): unknown;
  /**
   * For supervised training: the reply that an expert would write now. With `actions` it
   * ends with the text of one, and may have a thought before that.
   */
  demonstrate?(): string | Promise<string>;
  /** The seed, and the row if the task has data, must decide the start. */
  reset(options: {
    seed: number;
    row?: Record<string, unknown>;
  }): Observation | Promise<Observation>;
  step(action: Action): StepResult | Promise<StepResult>;
  /**
   * For checkpoints, both or neither: a copy of the episode's state, and its return after a `reset`
   * with the same seed. Without them, an episode that was under way is played again from its start.
   */
  saveState?(): unknown;
  restoreState?(state: never): void | Promise<void>;
  close?(): void | Promise<void>;
}

/** A class or function that makes a new environment from `task.options`. */
export type EnvFactory =
  | ((options: never) => Env<unknown> | Promise<Env<unknown>>)
  | (new (
      options: never,
    ) => Env<unknown>);
