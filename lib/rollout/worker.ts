import pLimit from 'p-limit';
import type { Settings } from '../config/schema';
import { ALONE, type Ranks } from '../native/ranks';
import { concurrently, unlessAborted, withCleanUp } from '../support/concurrency';
import type { Episode } from '../types/episode';
import type { Actor } from './actor';
import { failure, type PlayOptions } from './player';
import { Players } from './players';
import { ScoringStage } from './scoring';
import { sourceOf } from './starts';
import type { Start, Task } from './task';

export interface GroupPlan {
  group: number;
  start: Start;
  size: number;
  seedAt(member: number, turn: number): number;
}

export interface WorkOptions {
  actor: Actor;
  /** Episodes that may be under way together. */
  atOnce: number;
  /** How many training steps came before. Absent in an evaluation. */
  step?: number;
  signal?: AbortSignal;
}

/**
 * Plays whole episodes and scores them. Each goes at its own pace: the sampler batches whichever
 * are waiting for a reply, and one that ends is scored while the others play on.
 */
export class RolloutWorker {
  readonly players: Players;

  private constructor(
    readonly task: Task,
    readonly scoring: ScoringStage,
    private readonly withAnchors: boolean,
    readonly ranks: Ranks,
  ) {
    this.players = new Players(task);
  }

  /** Loads the rewards, so that a broken one is known before the model loads. From here on it closes the task. */
  static async start(
    task: Task,
    { anchors = false, ...settings }: Pick<Settings, 'scoring' | 'steps'> & { anchors?: boolean },
    { signal, ranks = ALONE }: { signal?: AbortSignal; ranks?: Ranks },
  ): Promise<RolloutWorker> {
    try {
      const stage = await ScoringStage.start(task, settings, signal);
      return new RolloutWorker(task, stage, anchors || task.anchor !== undefined, ranks);
    } catch (error) {
      await task.code.close();
      throw error;
    }
  }

  /** Plays this rank's share. Gives what `keep` makes of each group, in the order of the plans and never of finishing. */
  async playGroups<Kept>(
    plans: readonly GroupPlan[],
    { actor, atOnce, step, signal: abort }: WorkOptions,
    keep: (episodes: Episode[]) => Kept | Promise<Kept>,
  ): Promise<Kept[]> {
    const { task, scoring, withAnchors } = this;
    const limit = pLimit(atOnce);
    const common = { actor, withAnchors, survives: scoring.settings.onInvalid !== 'throw' };
    const own = plans.filter(({ group }) => this.ranks.owns(group));
    return concurrently(own, abort, async ({ group, start, size, seedAt }, _, signal) => {
      const shared = task.env ? undefined : {};
      const members = Array.from({ length: size }, (_, member) =>
        limit(() =>
          this.playOne(start, {
            ...common,
            shared,
            signal,
            seedAt: (turn) => seedAt(member, turn),
          }),
        ),
      );
      const scored = await scoring.scoreGroup(members, {
        source: sourceOf(start, task),
        step,
        signal,
      });
      return keep(scored.map((episode) => ({ ...episode, group, slot: group })));
    });
  }

  /** One episode of each start, with no reward function. A failure is thrown. */
  playUnscored(starts: readonly Start[], actor: Actor, abort?: AbortSignal): Promise<Episode[]> {
    return concurrently(starts, abort, (start, _, signal) =>
      this.playOne(start, { actor, signal, seedAt: () => start.seed }),
    );
  }

  /** Closes the environments, and stops the rewards' workers and the task's. */
  close(): Promise<void> {
    return withCleanUp(
      () => this.scoring.close(),
      () =>
        withCleanUp(
          () => this.players.close(),
          () => this.task.code.close(),
        ),
    );
  }

  private async playOne(start: Start, options: PlayOptions): Promise<Episode> {
    const { signal } = options;
    signal.throwIfAborted();
    const player = await unlessAborted(this.players.borrow(signal), signal);
    const unstarted = await player.start(start, signal).then(
      () => undefined,
      (error): Episode => ({
        steps: [],
        terminated: false,
        row: start.row,
        ...failure(error, options),
      }),
    );
    const episode = unstarted ?? (await player.play(Infinity, options));
    if (episode.error) await this.players.discard(player);
    else this.players.giveBack(player);
    return episode;
  }
}
