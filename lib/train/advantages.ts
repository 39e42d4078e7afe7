import { gaeOfArrays } from '../algorithms/gae';
import { sum } from '../algorithms/statistics';
import type { Settings } from '../config/schema';
import { allReduce } from '../native/all-reduce';
import type { Policy } from '../policy/policy';
import { RolloutBuffer } from '../rollout/buffer';
import type { Episode } from '../types/episode';
import type { Prompt } from '../types/tokens';

/** Lays episodes out for training, with each token's advantage and value target. */
export async function estimateAdvantages(
  policy: Policy,
  episodes: readonly Episode[],
  { algorithm, sampling }: Settings,
): Promise<RolloutBuffer> {
  const buffer = new RolloutBuffer(episodes, algorithm.thoughtWeight);
  const cutOff = episodes.filter(({ terminated }) => !terminated).map(({ next }) => next as Prompt);
  const { advantages, returns } = await gaeOfArrays(
    buffer.gaeArrays(await policy.value(cutOff)),
    algorithm,
  );
  buffer.tokens.advantages.set(advantages);
  buffer.tokens.returns.set(returns);
  if (algorithm.recomputeOldLogProbs) {
    const scores = await policy.score(buffer.sequences, { temperature: sampling.temperature });
    for (const [step, { logProbs }] of scores.entries())
      buffer.of(step, 'oldLogProbs').set(logProbs);
  }
  return buffer;
}

/** The map that gives these advantages mean 0 and standard deviation 1. A lone one is left alone. */
export async function normaliser(advantages: Float64Array): Promise<(advantage: number) => number> {
  const { count, total } = await allReduce({ count: advantages.length, total: sum(advantages) });
  if (count < 2) return (advantage) => advantage;
  const mean = total / count;
  const { squares } = await allReduce({
    squares: sum(advantages.map((each) => (each - mean) ** 2)),
  });
  const deviation = Math.sqrt(squares / (count - 1));
  // Equal advantages differ from their mean by rounding alone, which must not be blown up.
  if (deviation <= 1e-12 * Math.abs(mean)) return () => 0;
  return (advantage) => (advantage - mean) / (deviation + 1e-8);
}
