/**
 * A loss is a pure function from per-token arrays to a number and its derivatives. It sums over
 * one micro-batch but divides by totals of the whole optimiser step, so that the way in which the
 * step is cut into micro-batches cannot change the gradient.
 */

import type { Scores } from '../types/tokens';

/** What was recorded or estimated for each token before the update. */
export interface TokenTargets {
  oldLogProbs: Float64Array;
  oldValues: Float64Array;
  advantages: Float64Array;
  returns: Float64Array;
  /** The token's weight in the policy term. */
  weights: Float64Array;
}

/** Over the whole optimiser step. */
export interface Totals {
  tokens: number;
  weight: number;
}

export interface LossResult<Statistic extends string = string> {
  /** This micro-batch's share of the loss, as each statistic is of its mean. */
  loss: number;
  derivatives: Partial<Scores>;
  statistics: Record<Statistic, number>;
}
