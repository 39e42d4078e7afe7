/** Episodes that the environment's own expert plays, each from a fresh start. Nothing is sampled or scored. */

import type { Settings } from '../../config/schema';
import type { BaseModel } from '../../policy/base-model';
import { deriveSeed } from '../../policy/seeds';
import { unlessAborted, withCleanUp } from '../../support/concurrency';
import type { Episode } from '../../types/episode';
import { InputError, show } from '../../types/errors';
import { expertActor } from '../expert';
import { Player } from '../player';
import { TrainingStarts, trainingSeed } from '../starts';
import type { Task } from '../task';
import { World } from '../world';
import type { EpisodeSource, SourceContext, SourcePlan } from './source';

/** It loses its rewards and its outcome, which a report would take for the model's. */
function asDemonstration({ steps, messages }: Episode, { env }: Task): Episode {
  const unread = steps.find(({ invalidAction }) => invalidAction);
  if (unread)
    throw new InputError(
      `The environment ${env?.name} cannot read its own demonstration ${show(unread.sample.text)}: parse finds no action in it.`,
    );
  return { steps: steps.map((turn) => ({ ...turn, reward: 0 })), terminated: true, messages };
}

export function expertEpisodes(sampling: Settings['sampling']): SourcePlan {
  return { samples: false, groupSize: 1, open: (context) => open(sampling, context) };
}

function open(
  sampling: Settings['sampling'],
  { policy, worker, seed, tasksPerStep }: SourceContext,
): EpisodeSource {
  const actor = expertActor(policy.base, sampling);
  // A stream of its own, or a later stage of RL would begin on the very starts that were demonstrated.
  const starts = new TrainingStarts(undefined, deriveSeed('expert', seed));
  return {
    async next(signal) {
      const all = Array.from({ length: tasksPerStep }, (_, slot) => ({ slot, ...starts.next() }));
      const own = all.filter(({ slot }) => worker.ranks.owns(slot));
      const played = await worker.playUnscored(own, actor, signal);
      return played.map((episode, at) => ({
        ...asDemonstration(episode, worker.task),
        slot: own[at]?.slot,
      }));
    },
    state: async () => ({ rollouts: starts.taken / tasksPerStep, startsTaken: starts.taken }),
    restore: async ({ startsTaken }) => starts.skipTo(startsTaken),
  };
}

/** Plays one turn, so that a missing or faulty expert shows before the weights load. */
export async function checkExpert(
  base: BaseModel,
  task: Task,
  sampling: Settings['sampling'],
  signal: AbortSignal = new AbortController().signal,
): Promise<void> {
  const world = await unlessAborted(World.create(task), signal);
  const playTurn = async (): Promise<void> => {
    const player = new Player(world, task);
    await player.start({ seed: trainingSeed() }, signal);
    const actor = expertActor(base, sampling);
    asDemonstration(await player.play(1, { actor, seedAt: () => 0, signal }), task);
  };
  await withCleanUp(playTurn, () => world.close());
}
