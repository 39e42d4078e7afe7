import { isFlat } from '../algorithms/statistics';
import { comparesGroups, type PpoSettings } from '../config/algorithm-schema';
import { playsOn, type Settings } from '../config/schema';
import type { Policy } from '../policy/policy';
import { deriveSeed } from '../policy/seeds';
import { concurrently } from '../support/concurrency';
import type { Row } from '../types/agent';
import type { Episode } from '../types/episode';
import { modelActor } from './actor';
import { type Bookmark, bookmarkOf, returnTo } from './bookmark';
import { demonstration } from './demonstration';
import type { Player } from './player';
import { requireSomeValid } from './settle';
import { trainingSeed, trainingStarts } from './starts';
import type { Start } from './task';
import type { RolloutWorker } from './worker';

export const groupSizeOf = ({ algorithm }: Settings): number =>
  comparesGroups(algorithm) ? algorithm.groupSize : 1;

/** It has nothing to compare, so it teaches nothing. */
export const isFlatGroup = (group: readonly Episode[]): boolean =>
  isFlat(group.flatMap(({ outcome }) => outcome?.reward ?? []));

/** Every random stream is named by the seed and these counts, so there is no other random state. */
export interface CollectorState {
  rollouts: number;
  startsTaken: number;
  standing: (Bookmark | undefined)[];
}

/** Gathers each training step's episodes. */
export class Collector {
  private readonly starts: Generator<Start, never>;
  private readonly standing: Player[] = [];
  private rollouts = 0;
  private startsTaken = 0;

  constructor(
    private readonly policy: Policy,
    private readonly worker: RolloutWorker,
    private readonly settings: Settings,
  ) {
    this.starts = trainingStarts(worker.task.data, settings.seed);
  }

  collect(signal?: AbortSignal): Promise<Episode[]> {
    const { settings } = this;
    const rollout = this.rollouts++;
    if (settings.algorithm.name === 'sft') return this.demonstrate(rollout);
    return playsOn(settings)
      ? this.playOn(settings.algorithm, rollout, signal)
      : this.playGroups(rollout, signal);
  }

  async state(): Promise<CollectorState> {
    const { rollouts, startsTaken } = this;
    return { rollouts, startsTaken, standing: await Promise.all(this.standing.map(bookmarkOf)) };
  }

  /** For a collector that has not yet collected. */
  async restore(
    { rollouts, startsTaken, standing }: CollectorState,
    abort?: AbortSignal,
  ): Promise<void> {
    this.rollouts = rollouts;
    while (this.startsTaken < startsTaken) this.nextStart();
    while (this.standing.length < standing.length)
      this.standing.push(await this.worker.players.take());
    const actor = modelActor(this.policy, this.settings.sampling);
    await concurrently(
      standing,
      abort,
      async (bookmark, slot, signal) =>
        bookmark && returnTo(bookmark, this.standing[slot] as Player, actor, signal),
    );
  }

  private nextStart(): Start {
    this.startsTaken++;
    return this.starts.next().value;
  }

  /** The next rows. The step that ends the last epoch takes only those that are left. */
  private demonstrate(rollout: number): Promise<Episode[]> {
    const { algorithm, tasksPerStep } = this.settings;
    const { task } = this.worker;
    const left = algorithm.epochs * (task.data?.training.length ?? 0) - rollout * tasksPerStep;
    const length = left > 0 ? Math.min(left, tasksPerStep) : tasksPerStep;
    return Promise.all(
      Array.from({ length }, () =>
        demonstration(this.policy.base, task, this.nextStart().row as Row),
      ),
    );
  }

  /** A group for each task. As in DAPO, flat ones may be replaced by fresh tasks a few times over. */
  private async playGroups(rollout: number, signal?: AbortSignal): Promise<Episode[]> {
    const { algorithm, sampling, seed, tasksPerStep } = this.settings;
    const size = groupSizeOf(this.settings);
    const actor = modelActor(
      this.policy,
      sampling,
      algorithm.name === 'ppo' && algorithm.mode === 'naiveToken',
    );
    const groups: Episode[][] = [];
    let roundsLeft = comparesGroups(algorithm) ? algorithm.resampleRounds : 0;
    for (let wanted = tasksPerStep; wanted > 0; roundsLeft--) {
      const plans = Array.from({ length: wanted }, (_, index) => {
        const group = groups.length + index;
        const seedAt = (member: number, step: number): number =>
          deriveSeed('reply', seed, rollout, group, member, step);
        return { group, start: this.nextStart(), size, seedAt };
      });
      wanted = 0;
      for (const group of await this.worker.playGroups(
        plans,
        { actor, atOnce: Infinity, signal },
        (all) => all,
      )) {
        const replaced = roundsLeft > 0 && isFlatGroup(group);
        groups.push(replaced ? group.map((episode) => ({ dropped: 'flat', ...episode })) : group);
        wanted += Number(replaced);
      }
      requireSomeValid(groups.flat());
    }
    return groups.flat();
  }

  /** Each player takes `rolloutSteps` steps, going on from where it stopped and starting anew as needed. */
  private async playOn(
    { mode, rolloutSteps }: PpoSettings,
    rollout: number,
    abort?: AbortSignal,
  ): Promise<Episode[]> {
    const { seed, sampling, tasksPerStep } = this.settings;
    while (this.standing.length < tasksPerStep)
      this.standing.push(await this.worker.players.take());
    const actor = modelActor(this.policy, sampling, mode === 'naiveToken');
    const byPlayer = await concurrently(this.standing, abort, async (player, slot, signal) => {
      const episodes: Episode[] = [];
      for (let left = rolloutSteps; left > 0; ) {
        const keys = [seed, rollout, slot, episodes.length];
        if (!player.playing) await player.start({ seed: trainingSeed(...keys) }, signal);
        const seedAt = (step: number): number => deriveSeed('reply', ...keys, step);
        const episode = await player.play(left, { actor, seedAt, signal });
        episodes.push(episode);
        left -= episode.steps.length;
      }
      return episodes;
    });
    return byPlayer.flat();
  }
}
