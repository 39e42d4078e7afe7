import { macroLoss } from '../algorithms/macro-loss';
import { type PpoStatistic, ppoLoss } from '../algorithms/ppo-loss';
import { sum } from '../algorithms/statistics';
import type { Settings } from '../config/schema';
import { allReduce } from '../native/all-reduce';
import type { Policy } from '../policy/policy';
import { deriveSeed } from '../policy/seeds';
import { accumulateGradients } from '../policy/training-pass';
import type { RolloutBuffer } from '../rollout/buffer';
import type { Transition } from '../rollout/transitions';
import { normaliser } from './advantages';

export type MinibatchReport = Record<PpoStatistic | 'loss' | 'logProbGap', number>;

/** For each epoch, the indices below `count` in a new order, cut into minibatches of `size`. */
export function* minibatches(
  count: number,
  size: number,
  { algorithm, seed }: Settings,
  update: number,
): Generator<number[]> {
  for (let epoch = 0; epoch < algorithm.epochs; epoch++) {
    const order = Array.from({ length: count }, (_, index) => ({
      index,
      key: deriveSeed('shuffle', seed, update, epoch, index),
    }))
      .sort((a, b) => a.key - b.key)
      .map(({ index }) => index);
    for (let first = 0; first < count; first += size)
      yield order.slice(first, first + size).sort((a, b) => a - b);
  }
}

/** Leaves the gradient of the loss on some of the buffer's transitions in the engine. */
export async function differentiate(
  policy: Policy,
  buffer: RolloutBuffer,
  indices: readonly number[],
  { algorithm, sampling }: Settings,
  signal?: AbortSignal,
): Promise<MinibatchReport> {
  // The loss has a term for each token, or in the macro mode for each step.
  const macro = algorithm.mode === 'macroAction';
  const all = buffer.gather(indices);
  const advantages = macro
    ? Float64Array.from(indices, (index) => buffer.of(index, 'advantages')[0] as number)
    : all.advantages;
  const totals = await allReduce({
    tokens: advantages.length,
    weight: macro ? indices.length : sum(all.weights),
  });
  // A minibatch of weightless thoughts has no policy term.
  totals.weight ||= 1;
  const normalise = algorithm.normalizeAdvantages ? await normaliser(advantages) : undefined;
  const means = { loss: 0, policyLoss: 0, valueLoss: 0, approxKl: 0, clipFraction: 0 };
  let logProbGap = 0;

  const transitionsAt = (some: readonly number[]): Transition[] =>
    some.map((index) => buffer.transitions[index] as Transition);
  const options = {
    temperature: sampling.temperature,
    entropyGradients: algorithm.entCoef !== 0,
    detachValue: algorithm.detachValue,
    isolated: algorithm.mode === 'naiveToken',
    signal,
  };
  await accumulateGradients(policy.engine, transitionsAt(indices), options, (scores) => {
    const microBatch = Array.from(scores.sequences, (index) => indices[index] as number);
    const transitions = transitionsAt(microBatch);
    const targets = buffer.gather(microBatch);
    if (normalise) targets.advantages = targets.advantages.map(normalise);
    const { loss, derivatives, statistics } = macro
      ? macroLoss(
          scores,
          targets,
          transitions.map(({ tokens }) => tokens.length),
          totals,
          algorithm,
        )
      : ppoLoss(scores, targets, totals, algorithm);
    for (const [name, share] of Object.entries({ loss, ...statistics }))
      means[name as keyof typeof means] += share;
    for (const [i, sampled] of transitions.flatMap(({ logProbs }) => [...logProbs]).entries()) {
      logProbGap = Math.max(logProbGap, Math.abs(sampled - (scores.logProbs[i] as number)));
    }
    return derivatives;
  });
  return { ...(await allReduce(means)), logProbGap };
}
