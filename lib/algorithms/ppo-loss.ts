import type { Scores } from '../types/tokens';
import type { LossResult, TokenTargets, Totals } from './loss';
import { clamp } from './statistics';

export interface PpoLossOptions {
  clipLow: number;
  clipHigh: number;
  clipValue?: number;
  vfCoef: number;
  entCoef: number;
}

export type PpoStatistic = 'policyLoss' | 'valueLoss' | 'approxKl' | 'clipFraction';

const MAX_LOG_RATIO = 20;

/**
 * loss = weighted mean of -min(ρA, clip(ρ)A) + vfCoef · mean((V - G)²) - entCoef · mean(H),
 * where ρ is a token's probability now over its probability when it was sampled.
 */
export function ppoLoss(
  scores: Scores,
  targets: TokenTargets,
  totals: Totals,
  { clipLow, clipHigh, clipValue = Infinity, vfCoef, entCoef }: PpoLossOptions,
): LossResult<PpoStatistic> {
  const count = scores.logProbs.length;
  const logProbs = new Float32Array(count);
  const values = new Float32Array(count);
  const statistics = { policyLoss: 0, valueLoss: 0, approxKl: 0, clipFraction: 0 };
  let entropy = 0;

  for (let i = 0; i < count; i++) {
    const at = (array: ArrayLike<number>): number => array[i] as number;
    const gap = at(scores.logProbs) - at(targets.oldLogProbs);
    const logRatio = clamp(gap, -MAX_LOG_RATIO, MAX_LOG_RATIO);
    const ratio = Math.exp(logRatio);
    const clipped = clamp(ratio, 1 - clipLow, 1 + clipHigh);
    const advantage = (at(targets.advantages) * at(targets.weights)) / totals.weight;
    statistics.policyLoss -= Math.min(ratio * advantage, clipped * advantage);
    // Written so that a NaN reaches the gradient, where the optimiser refuses it.
    const flat = clipped * advantage < ratio * advantage || Math.abs(gap) > MAX_LOG_RATIO;
    logProbs[i] = flat ? 0 : -ratio * advantage;

    const moved = at(scores.values) - at(targets.oldValues);
    const error = at(targets.oldValues) + clamp(moved, -clipValue, clipValue) - at(targets.returns);
    statistics.valueLoss += error ** 2 / totals.tokens;
    values[i] = Math.abs(moved) > clipValue ? 0 : (2 * vfCoef * error) / totals.tokens;

    entropy += at(scores.entropy) / totals.tokens;
    statistics.approxKl += (ratio - 1 - logRatio) / totals.tokens;
    statistics.clipFraction += Number(clipped !== ratio) / totals.tokens;
  }
  const bonus =
    entCoef === 0 ? {} : { entropy: new Float32Array(count).fill(-entCoef / totals.tokens) };
  return {
    loss: statistics.policyLoss + vfCoef * statistics.valueLoss - entCoef * entropy,
    derivatives: { logProbs, values, ...bonus },
    statistics,
  };
}
