import { z } from 'zod';
import { rule, validate } from '../config/validate';
import type { Episode } from '../types/episode';

const ids = z.instanceof(Int32Array, { error: 'must be an Int32Array' });
const numbers = z.instanceof(Float32Array, { error: 'must be a Float32Array' });
const prompt = z.object({ tokens: ids });

/** Episodes that a caller collected must be ones that this trainer could have. */
export function checkEpisodes(episodes: readonly Episode[], temperature: number): void {
  const sample = z
    .object({
      tokens: ids,
      logProbs: numbers,
      values: numbers,
      entropy: numbers,
      mask: z.object({}),
      temperature: z.literal(
        temperature,
        `must be the config's sampling.temperature, ${temperature}`,
      ),
    })
    .refine(
      (each) =>
        [each.logProbs, each.values, each.entropy].every(
          ({ length }) => length === each.tokens.length,
        ),
      rule('needs one log-prob, value and entropy for each token'),
    );
  const episode = z
    .object({
      steps: z
        .array(z.object({ prompt, sample, reward: z.number('must be a finite number') }))
        .min(1),
      terminated: z.boolean(),
      next: prompt.optional(),
    })
    .refine(
      ({ terminated, next }) => terminated || next,
      rule('is needed unless the episode is terminated', 'next'),
    );
  validate(z.object({ episodes: z.array(episode).min(1) }), { episodes }, 'Trainer.step');
}
