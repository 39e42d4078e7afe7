/** What training treats as one sequence: a step of the environment, or in the naive mode a token. */

import type { EpisodeStep } from '../types/episode';
import type { Sample, Sequence } from '../types/tokens';

export interface Transition extends Sequence {
  /** The reply that it is, or is a token of. */
  sample: Sample;
  reward: number;
  /** These three are per token. */
  logProbs: Float32Array;
  values: Float32Array;
  weights: Float64Array;
}

/** An action weighs 1, and the thought before it `thoughtWeight`. A reply in free text acts as a whole. */
export function wholeStep(
  { prompt, sample, reward }: EpisodeStep,
  thoughtWeight: number,
): Transition {
  const { tokens, mask, logProbs, values, stopReason } = sample;
  const weights = new Float64Array(tokens.length)
    .fill(stopReason === 'action' ? thoughtWeight : 1)
    .fill(1, -1);
  return { prompt, tokens, mask, sample, reward, logProbs, values, weights };
}

/** The token-level MDP spelt out: each token is a reply of its own, to a prompt that has grown. */
export function tokenByToken({
  prompt,
  tokens,
  mask,
  sample,
  reward,
  logProbs,
  values,
  weights,
}: Transition): Transition[] {
  return Array.from(tokens, (_, at) => ({
    prompt: { ...prompt, tokens: Int32Array.from([...prompt.tokens, ...tokens.subarray(0, at)]) },
    tokens: tokens.subarray(at, at + 1),
    mask: mask && {
      ...mask,
      earlyLength: Math.max(0, mask.earlyLength - at),
      forcedPosition: mask.forcedPosition - at,
    },
    sample,
    reward: at === tokens.length - 1 ? reward : 0,
    logProbs: logProbs.subarray(at, at + 1),
    values: values.subarray(at, at + 1),
    weights: weights.subarray(at, at + 1),
  }));
}
