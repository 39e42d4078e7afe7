import fs from 'node:fs';
import path from 'node:path';
import type { ScoringSettings } from '../config/task-schema';
import { InputError } from '../types/errors';
import type { RewardMode } from '../types/reward';
import type { PooledReward } from './protocol';
import { type Call, RewardProcess } from './reward-process';

/** Starting a process takes a core from the engine, so a call must first have waited this long. */
const MS_BEFORE_GROWING = 100;

/**
 * Runs rewards in child processes. It grows only while calls wait, and calls that are themselves
 * waiting, as for a judge or a database, share a process. So most tasks need just one.
 */
export class RewardPool {
  private readonly processes = new Set<RewardProcess>();
  private waiting: Call[] = [];
  private growing?: NodeJS.Timeout;
  private closed = false;
  /** A further process failed to load, as when a reward claims a port. Those alive must do. */
  private isFull = false;
  private readonly sources: string;

  constructor(
    private readonly rewards: readonly PooledReward[],
    private readonly limits: ScoringSettings,
  ) {
    this.sources = this.readSources();
  }

  /** Loads the rewards in a first process, and says of which kind each is. */
  async start(): Promise<RewardMode[]> {
    return this.rewards.length > 0 ? this.spawn().loaded : [];
  }

  call(reward: number, input: unknown, alone: boolean): Promise<unknown> {
    return new Promise((resolve, reject) => {
      this.waiting.push({ reward, input, alone, resolve, reject });
      this.dispatch();
    });
  }

  async close(): Promise<void> {
    this.closed = true;
    this.dispatch();
    await Promise.all([...this.processes].map((each) => each.kill('the pool was closed')));
  }

  private spawn(): RewardProcess {
    const spawned: RewardProcess = new RewardProcess(this.rewards, this.limits, {
      onFree: () => this.dispatch(),
      onEnd: (unanswered, why) => {
        this.processes.delete(spawned);
        // Of several calls, nothing says which was at fault. Each runs again by itself.
        if (unanswered.length === 1) unanswered[0]?.reject(new Error(why));
        else this.waiting.push(...unanswered.map((call) => ({ ...call, alone: true })));
        this.dispatch();
      },
    });
    this.processes.add(spawned);
    spawned.loaded.then(
      () => this.dispatch(),
      (error) => this.stopGrowing(error),
    );
    return spawned;
  }

  private dispatch(): void {
    if (this.closed) this.rejectWaiting(new Error('the pool was closed'));
    for (const each of this.processes) {
      const index = this.waiting.findIndex((call) => each.takes(call));
      const [call] = index < 0 ? [] : this.waiting.splice(index, 1);
      try {
        if (call) each.run(call);
      } catch (error) {
        call?.reject(error as Error);
      }
    }
    const grows =
      this.waiting.length > 0 &&
      this.processes.size < (this.isFull ? 1 : this.limits.processes) &&
      ![...this.processes].some(({ loading }) => loading);
    if (grows) {
      this.growing ??= setTimeout(() => {
        this.growing = undefined;
        if (this.readSources() === this.sources) this.spawn();
        else
          this.stopGrowing(
            new InputError(
              'its file has changed since the run began, and a new process would load another reward',
            ),
          );
      }, MS_BEFORE_GROWING);
    } else {
      clearTimeout(this.growing);
      this.growing = undefined;
    }
  }

  private readSources(): string {
    const files = this.rewards.filter(
      ({ use }) => path.isAbsolute(use) && fs.statSync(use, { throwIfNoEntry: false })?.isFile(),
    );
    return files.map(({ use }) => fs.readFileSync(use, 'utf8')).join();
  }

  private stopGrowing(error: Error): void {
    this.isFull = true;
    if (this.processes.size === 0) this.rejectWaiting(error);
    this.dispatch();
  }

  private rejectWaiting(error: Error): void {
    for (const call of this.waiting.splice(0)) call.reject(error);
  }
}
