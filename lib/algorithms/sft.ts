/**
 * Supervised fine-tuning: the model learns to write the replies that the data gives. With an
 * environment it learns those of the environment's expert, which is called behaviour cloning.
 *
 *     loss = −mean(log π)     over every token of the assistant's turns, with its end token
 *
 * A row is an episode that someone else has played, so this is the policy gradient with an
 * advantage of 1 for every token. The mean is over all the tokens of a step, and not within each
 * row first. Prompts are never trained on, and rows are neither cut nor packed.
 */

import { RolloutBuffer } from '../rollout/buffer';
import { demonstration } from '../rollout/demonstration';
import { dataset } from '../rollout/sources/dataset';
import { checkExpert, expertEpisodes } from '../rollout/sources/expert';
import { wholeTurn } from '../rollout/transitions';
import type { Episode } from '../types/episode';
import type { LossBatch, LossResult } from '../types/loss-and-advantage';
import type { Algorithm, RunSettings, Validation } from './algorithm';
import { sum } from './maths/statistics';

export function sft({ epochs }: { epochs: number }, { task, sampling }: RunSettings): Algorithm {
  return {
    ...(task?.env ? fromExpert(sampling) : fromRows(epochs)),
    prepare: async (episodes) => withAdvantagesOfOne(episodes),
    loss: { compute: crossEntropy },
    // Its epochs are passes over the data. The replies were not sampled, so they have no temperature.
    update: { epochs: 1, temperature: 1 },
    needs: { reward: false },
    defaults: { learningRate: 1e-3, schedule: 'linear', warmup: 0.05 },
  };
}

const fromRows = (epochs: number): Pick<Algorithm, 'source' | 'validation'> => ({
  source: dataset({ epochs, episodesOf: async (...given) => [await demonstration(...given)] }),
  validation,
});

const fromExpert = (sampling: RunSettings['sampling']): Pick<Algorithm, 'source' | 'check'> => ({
  source: expertEpisodes(sampling),
  check: ({ base, task, trains, signal }) =>
    trains ? checkExpert(base, task, sampling, signal) : undefined,
});

/** The loss below does not read them, but a user's own may. */
function withAdvantagesOfOne(episodes: readonly Episode[]): RolloutBuffer {
  const buffer = new RolloutBuffer(
    episodes
      .filter(({ dropped }) => !dropped)
      .map(({ steps: turns, slot }) => ({
        transitions: turns.map((turn) => wholeTurn(turn, 1, slot)),
      })),
  );
  buffer.tokens.advantages.fill(1);
  return buffer;
}

function crossEntropy({ logProbs, entropy, totals }: LossBatch): LossResult {
  const loss = -sum(logProbs) / totals.tokens;
  return {
    loss,
    // ∂loss/∂log π = −1 / N
    derivatives: { logProbs: new Float64Array(logProbs.length).fill(-1 / totals.tokens) },
    statistics: { policyLoss: loss, entropy: sum(entropy) / totals.tokens },
  };
}

/** The same loss, on the held-out rows that have a completion. */
const validation: Validation = {
  activity: 'Measuring the validation loss',
  matchesCompletions: true,
  async measure(starts, { policy, task }) {
    const rows = starts.flatMap(({ row }) => (row?.completion ? row : []));
    const episodes = await Promise.all(rows.map((row) => demonstration(policy.base, task, row)));
    const turns = episodes
      .flatMap(({ steps }) => steps)
      .map(({ prompt, sample }) => ({ prompt, tokens: sample.tokens }));
    const scores = turns.length > 0 ? await policy.score(turns) : [];
    const logProbs = scores.flatMap((each) => [...each.logProbs]);
    return { loss: { total: -sum(logProbs), count: logProbs.length } };
  },
};
