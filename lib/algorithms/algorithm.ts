/**
 * A training method is a set of choices in one loop, which is in train/loop.ts:
 *
 *     episodes = source.next()         where episodes come from
 *     buffer   = prepare(episodes)     what each token is compared with, as named columns
 *     for each minibatch of buffer:    loss.compute gives a number and its gradient
 *
 * Each method's file has a function that makes its `Algorithm` from the config. To add a method,
 * write that file, give its keys a schema in config/algorithm-schema.ts, and list it in index.ts.
 */

import type { OnPolicyKeys } from '../config/algorithm-schema';
import type { Hyperparameters, Settings } from '../config/schema';
import type { Ranks } from '../native/ranks';
import type { BaseModel } from '../policy/base-model';
import type { FetchOptions } from '../policy/model-files';
import type { Policy } from '../policy/policy';
import type { Columns, RolloutBuffer } from '../rollout/buffer';
import type { EpisodeSummary } from '../rollout/episode-summary';
import type { SourcePlan } from '../rollout/sources/source';
import type { Start, Task } from '../rollout/task';
import type { Transition } from '../rollout/transitions';
import type { Episode } from '../types/episode';
import type { Loss, LossBatch, LossResult } from '../types/loss-and-advantage';
import type { Message } from '../types/message';

/** Making one is cheap and loads nothing. `Extra` names the columns that it adds to the usual ones. */
export interface Algorithm<Extra extends string = never> {
  source: SourcePlan;
  /** Lays out this rank's episodes, and fills the columns that the loss reads. */
  prepare(episodes: readonly Episode[], context: StepContext): Promise<RolloutBuffer<Extra>>;
  loss: Objective<Extra>;
  update: UpdatePlan;
  needs: Needs;
  /** For a config that leaves them out, as they suit SmolLM2-135M. See docs/defaults.md. */
  defaults: Omit<Hyperparameters, 'epochs'>;

  /** Its own numbers for a step's report. Every rank calls it, and must get the same. */
  metrics?(step: FinishedStep<Extra>): Promise<Record<string, number>>;
  validation?: Validation;
  /** Shown before training. */
  warning?: string;
  /** Throws an InputError if it cannot learn this task with this model. No weights have loaded yet. */
  check?(context: CheckContext): void | Promise<void>;
  /** Loads what it needs beside the policy, such as a second model. `close` frees that. */
  open?(policy: Policy, options: FetchOptions): Promise<void>;
  close?(): Promise<void>;
}

/** What a method may read of the config, beside its own keys. */
export type RunSettings = Pick<Settings, 'sampling' | 'task'>;

export interface Needs {
  /** It learns from rewards, so progress is told by the reward. Otherwise it is told by the loss. */
  reward: boolean;
  /** It trains the value head, and so can learn from an episode that is not over. */
  critic?: boolean;
  /** Each turn must have the anchor of its state. */
  anchors?: boolean;
  /** No prefix may be cached or shared, in sampling or in training. */
  isolation?: boolean;
  /** Each row has a chosen and a rejected reply. */
  pairs?: boolean;
  /** A second model that it loads, which is checked and counted in the memory plan beforehand. */
  teacher?: string;
}

export interface StepContext {
  policy: Policy;
  ranks: Ranks;
  signal?: AbortSignal;
}

export interface FinishedStep<Extra extends string = never> {
  /** Of all ranks. */
  episodes: readonly EpisodeSummary[];
  /** This rank's. */
  buffer: RolloutBuffer<Extra>;
  ranks: Ranks;
}

export interface CheckContext extends FetchOptions {
  base: BaseModel;
  task: Task;
  /** Otherwise the model is only to be evaluated. */
  trains?: boolean;
  /** The messages with which one of the task's episodes begins. */
  opening: readonly Message[];
}

/** One micro-batch. Its sequences are `transitions`, whose tokens follow each other in every array. */
export type Batch<Extra extends string = never> = LossBatch &
  Columns<Extra> & { transitions: readonly Transition[] };

/** A loss, with how its terms are counted. A user's own loss replaces the keys of `Loss` alone. */
export interface Objective<Extra extends string = never> extends Omit<Loss, 'compute'> {
  compute(batch: Batch<Extra>): LossResult;
  /** It has one term for each turn, and `totals` count those. Otherwise it has one for each token. */
  perTurn?: boolean;
  /**
   * Transitions that get the same whole number, and have the same prompt, reach `compute` in one
   * batch. They count as one in `minibatchSize`.
   */
  together?(transition: Transition): number;
}

/** How a step's buffer becomes updates of the weights. */
export interface UpdatePlan extends Partial<OnPolicyKeys> {
  /** Passes over the buffer. */
  epochs: number;
  /** Turns in one update. By default all. */
  minibatchSize?: number;
  /** The log-probs that are trained are those of softmax(logits / temperature). */
  temperature: number;
  /** Gives each minibatch's advantages a mean of 0 and a standard deviation of 1. */
  normalizeAdvantages?: boolean;
  /** False lets the value loss reach the adapter. */
  detachValue?: boolean;
}

export type ValidationName = 'preferenceAccuracy' | 'likelihoodAccuracy' | 'teacherKl';

export interface ValidationContext {
  policy: Policy;
  task: Task;
  /** Plays each start `evaluation.samples` times, sampling as in training and with the same seeds every time. */
  sample(starts: readonly Start[]): Promise<Episode[][]>;
  signal?: AbortSignal;
}

/** What a method measures on held-out tasks, beside the rewards that every evaluation plays for. */
export interface Validation {
  /** Shown while it runs. */
  activity: string;
  /** Takes a few of this rank's tasks. */
  measure(
    starts: readonly Start[],
    context: ValidationContext,
  ): Promise<{
    /** The cross-entropy is the total over the count, when both have been summed over all the tasks. */
    loss?: { total: number; count: number };
    /** A number for each task, in order. Their mean gets an interval, and leads if there is no greedy result. */
    byTask?: Partial<Record<ValidationName, readonly (number | undefined)[]>>;
  }>;
  /** It takes all the tasks of the greedy evaluation, and not only those of the sampled one. */
  takesAllTasks?: boolean;
  /** The settings that `byTask` depends on, beside the task. Results of other ones are not compared. */
  dependsOn?: unknown;
  /** With no reward, a reply succeeds if it is the row's completion. Otherwise none is then played. */
  matchesCompletions?: boolean;
}
