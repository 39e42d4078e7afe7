import { type PpoStatistic, ppoLoss } from '../algorithms/ppo-loss';
import { sum } from '../algorithms/statistics';
import type { Settings } from '../config/schema';
import { allReduce } from '../native/all-reduce';
import type { Policy } from '../policy/policy';
import { deriveSeed } from '../policy/seeds';
import { accumulateGradients } from '../policy/training-pass';
import type { RolloutBuffer } from '../rollout/buffer';
import type { Sequence } from '../types/tokens';
import { normaliser } from './advantages';

export type MinibatchReport = Record<PpoStatistic | 'loss' | 'logProbGap', number>;

/** For each epoch, the buffer's steps in a new order, cut into minibatches. */
export function* minibatches(
  steps: number,
  { algorithm, seed }: Settings,
  update: number,
): Generator<number[]> {
  for (let epoch = 0; epoch < algorithm.epochs; epoch++) {
    const order = Array.from({ length: steps }, (_, step) => ({
      step,
      key: deriveSeed('shuffle', seed, update, epoch, step),
    }))
      .sort((a, b) => a.key - b.key)
      .map(({ step }) => step);
    for (let first = 0; first < steps; first += algorithm.minibatchSize) {
      yield order.slice(first, first + algorithm.minibatchSize).sort((a, b) => a - b);
    }
  }
}

/** Leaves the gradient of the loss on some of the buffer's steps in the engine. */
export async function differentiate(
  policy: Policy,
  buffer: RolloutBuffer,
  steps: readonly number[],
  { algorithm, sampling }: Settings,
  signal?: AbortSignal,
): Promise<MinibatchReport> {
  const { advantages, weights } = buffer.gather(steps);
  const totals = await allReduce({ tokens: weights.length, weight: sum(weights) });
  const normalise = algorithm.normalizeAdvantages ? await normaliser(advantages) : undefined;
  const means = { loss: 0, policyLoss: 0, valueLoss: 0, approxKl: 0, clipFraction: 0 };
  let logProbGap = 0;

  const sequences = steps.map((step) => buffer.sequences[step] as Sequence);
  const options = {
    temperature: sampling.temperature,
    entropyGradients: algorithm.entCoef !== 0,
    detachValue: algorithm.detachValue,
    signal,
  };
  await accumulateGradients(policy.engine, sequences, options, (scores) => {
    const microBatch = Array.from(scores.sequences, (index) => steps[index] as number);
    const targets = buffer.gather(microBatch);
    if (normalise) targets.advantages = targets.advantages.map(normalise);
    const { loss, derivatives, statistics } = ppoLoss(scores, targets, totals, algorithm);
    for (const [name, share] of Object.entries({ loss, ...statistics }))
      means[name as keyof typeof means] += share;
    for (const [i, sampled] of buffer.sampledLogProbs(microBatch).entries()) {
      logProbGap = Math.max(logProbGap, Math.abs(sampled - (scores.logProbs[i] as number)));
    }
    return derivatives;
  });
  return { ...(await allReduce(means)), logProbGap };
}
