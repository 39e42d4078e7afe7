import type { Settings } from '../config/schema';
import type { Policy } from '../policy/policy';
import { deriveSeed } from '../policy/seeds';
import type { Episode } from '../types/episode';
import { concurrently } from './concurrency';
import type { Player } from './player';

/** Training resets with seeds below this, and evaluation with seeds from it up. */
export const FIRST_EVALUATION_SEED: number = 2 ** 30;

/**
 * Each player takes `rolloutSteps` steps at its own pace, going on from where it last stopped and
 * starting new episodes as needed. The sampler batches whichever of them are waiting for a reply.
 */
export async function collect(
  policy: Policy,
  players: readonly Player[],
  { seed, sampling, algorithm }: Settings,
  rollout: number,
  abort?: AbortSignal,
): Promise<Episode[]> {
  const isolated = algorithm.mode === 'naiveToken';
  const byPlayer = await concurrently(players, abort, async (player, slot, signal) => {
    const episodes: Episode[] = [];
    for (let left = algorithm.rolloutSteps; left > 0; ) {
      const keys = [seed, rollout, slot, episodes.length];
      if (!player.playing)
        await player.start(deriveSeed('reset', ...keys) % FIRST_EVALUATION_SEED, signal);
      const seedAt = (step: number): number => deriveSeed('reply', ...keys, step);
      const episode = await player.play(left, {
        policy,
        sampling: { ...sampling, isolated },
        seedAt,
        signal,
      });
      episodes.push(episode);
      left -= episode.steps.length;
    }
    return episodes;
  });
  return byPlayer.flat();
}
