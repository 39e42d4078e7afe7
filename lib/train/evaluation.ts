import { passAtK } from '../algorithms/pass-at-k';
import { mean, sum } from '../algorithms/statistics';
import type { Settings } from '../config/schema';
import type { Policy } from '../policy/policy';
import { deriveSeed } from '../policy/seeds';
import type { Task } from '../rollout/checked-env';
import { FIRST_EVALUATION_SEED } from '../rollout/collect';
import { concurrently, withCleanUp } from '../rollout/concurrency';
import { Player } from '../rollout/player';
import type { Outcome } from '../types/episode';
import { InputError } from '../types/errors';
import { successRate } from './step-report';

export interface Evaluation {
  episodes: number;
  /** Of whole episodes. */
  meanReward: number;
  /** Present if the environment reports `info.success`. */
  successRate?: number;
  /** By k: the chance of a success in k tries, or else the expected best reward of k. */
  passAtK: Record<number, number>;
  /** Steps in an episode. */
  meanLength: number;
  /** Of a sampled token, in nats. */
  entropy: number;
}

interface Played extends Outcome {
  entropy: number;
  tokens: number;
}

function summarise(played: readonly Played[], samples: number): Evaluation {
  const rate = successRate(played);
  const scores = played.map(({ reward, success }) =>
    rate === undefined ? reward : Number(success === true),
  );
  const byTask = Array.from({ length: played.length / samples }, (_, task) =>
    scores.slice(task * samples, (task + 1) * samples),
  );
  const powersOfTwo = Array.from(
    { length: Math.ceil(Math.log2(samples)) },
    (_, power) => 2 ** power,
  );
  return {
    episodes: played.length,
    meanReward: mean(played.map(({ reward }) => reward)),
    ...(rate === undefined ? {} : { successRate: rate }),
    passAtK: Object.fromEntries(
      [...powersOfTwo, samples].map((k) => [k, mean(byTask.map((each) => passAtK(each, k)))]),
    ),
    meanLength: mean(played.map(({ length }) => length)),
    entropy: sum(played.map(({ entropy }) => entropy)) / sum(played.map(({ tokens }) => tokens)),
  };
}

/** Plays whole episodes from reset seeds that training never uses, and the same ones every time. */
export async function evaluatePolicy(
  policy: Policy,
  task: Task,
  { evaluation: { tasks, samples }, sampling, seed, tasksPerStep }: Settings,
  abort?: AbortSignal,
): Promise<Evaluation> {
  const count = tasks * samples;
  if (count === 0)
    throw new InputError('evaluation.tasks is 0, so there is nothing to evaluate. Raise it.');
  const played: Played[] = [];
  let next = 0;
  const players = await Player.createMany(task, Math.min(count, tasksPerStep));
  const playAll = (): Promise<unknown> =>
    concurrently(players, abort, async (player, _, signal) => {
      while (next < count) {
        const index = next++;
        await player.start(FIRST_EVALUATION_SEED + Math.floor(index / samples), signal);
        const seedAt = (step: number): number => deriveSeed('evaluation', seed, index, step);
        const { steps, outcome } = await player.play(Infinity, {
          policy,
          sampling,
          seedAt,
          signal,
        });
        const entropies = steps.flatMap(({ sample }) => [...sample.entropy]);
        played[index] = {
          ...(outcome as Outcome),
          entropy: sum(entropies),
          tokens: entropies.length,
        };
      }
    });
  await withCleanUp(playAll, () => Player.closeAll(players));
  return summarise(played, samples);
}
