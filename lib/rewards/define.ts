import { InputError, show } from '../types/errors';
import type { BatchReward, BatchScorer, PointwiseReward } from '../types/reward';

/** Gives a reward its types. With `mode: 'batch'`, one call scores a whole group. */
export function defineReward<Truth = unknown, Row = Record<string, unknown>>(
  reward: PointwiseReward<Truth, Row> | { mode?: 'pointwise'; score: PointwiseReward<Truth, Row> },
): PointwiseReward<Truth, Row> & { mode: 'pointwise' };
export function defineReward<Truth = unknown, Row = Record<string, unknown>>(reward: {
  mode: 'batch';
  score: BatchScorer<Truth, Row>;
}): BatchReward<Truth, Row>;
export function defineReward(reward: unknown): unknown {
  const given = typeof reward === 'function' ? { ...reward, score: reward } : reward;
  const { mode = 'pointwise', score } = (given ?? {}) as { mode?: string; score?: unknown };
  if (typeof score !== 'function' || !['pointwise', 'batch'].includes(mode)) {
    throw new InputError(
      `A reward must be a function, or { mode: 'batch', score: a function }, not ${show(reward)}.`,
    );
  }
  if (score.length > 1) {
    throw new InputError(
      'A reward takes one object, as in ({ reply, ground_truth }) => ..., not several arguments.',
    );
  }
  const scorer = Object.assign((input: unknown): unknown => score(input), { mode });
  return Object.defineProperty(scorer, 'name', { value: score.name === 'score' ? '' : score.name });
}
