import { z } from 'zod';
import { loadConfig, type Overrides } from '../config/load';
import type { Config, Settings } from '../config/schema';
import { validate } from '../config/validate';
import type { FetchOptions } from '../policy/model-files';
import { abortSignal, fetchKeys } from '../policy/options';
import type { Policy } from '../policy/policy';
import type { Task } from '../rollout/checked-env';
import { collect } from '../rollout/collect';
import { Player } from '../rollout/player';
import { loadTask } from '../tasks/load-task';
import type { Episode } from '../types/episode';
import { InputError } from '../types/errors';
import { estimateAdvantages } from './advantages';
import { checkEpisodes } from './check-episodes';
import { type Evaluation, evaluatePolicy } from './evaluation';
import { loadPolicy } from './set-up';
import { describeRollout, type StepReport } from './step-report';
import { update } from './update';

export const setUpOptions = z.strictObject({
  ...fetchKeys,
  /** Values by dotted key, which win over the config's. */
  overrides: z
    .custom<Overrides>((value) => typeof value === 'object', 'must be an object')
    .optional(),
});

const callOptions = z.strictObject({ signal: abortSignal });

type CallOptions = z.input<typeof callOptions>;

const now = (): number => performance.now() / 1000;

/** The training loop, a step at a time. Logging, saving and stopping are the caller's. */
export class Trainer implements AsyncDisposable {
  readonly policy: Policy;
  readonly #settings: Settings;
  readonly #task?: Task;
  #players?: Player[];
  #rollouts = 0;
  #steps = 0;
  #collectSeconds = 0;
  #busy = false;

  private constructor(policy: Policy, settings: Settings, task?: Task) {
    this.policy = policy;
    this.#settings = settings;
    this.#task = task;
  }

  /** Takes a config, a config file or a recipe's name. Without a `task`, the caller brings episodes. */
  static async create(
    config: Config | string,
    options: z.input<typeof setUpOptions> = {},
  ): Promise<Trainer> {
    const { overrides, ...fetching } = validate(setUpOptions, options, 'Trainer.create');
    return Trainer.fromSettings(loadConfig(config, overrides), fetching);
  }

  /** @internal */
  static async fromSettings(settings: Settings, options: FetchOptions): Promise<Trainer> {
    if (settings.sampling.temperature === 0) {
      throw new InputError(
        'sampling.temperature is 0, but training needs to explore. Set it above 0; 1 is usual.',
      );
    }
    const task = settings.task && (await loadTask(settings));
    const policy = await loadPolicy(settings, task, options);
    try {
      const { from, ...adapter } = settings.adapter;
      if (!from) await policy.createAdapter({ ...adapter, seed: settings.seed });
      return new Trainer(policy, settings, task);
    } catch (error) {
      await policy.dispose();
      throw error;
    }
  }

  /** Plays the task with the present weights. */
  async collect(options: CallOptions = {}): Promise<Episode[]> {
    return this.#alone('collect', options, async (signal) => {
      const started = now();
      this.#players ??= await Player.createMany(this.#requireTask(), this.#settings.tasksPerStep);
      const episodes = await collect(
        this.policy,
        this.#players,
        this.#settings,
        this.#rollouts++,
        signal,
      );
      this.#collectSeconds += now() - started;
      return episodes;
    });
  }

  /** Learns from episodes that `policy` has just played, collecting them first if none are given. */
  async step(episodes?: readonly Episode[], options: CallOptions = {}): Promise<StepReport> {
    const played = episodes ?? (await this.collect(options));
    return this.#alone('step', options, async (signal) => {
      const started = now();
      checkEpisodes(played, this.#settings.sampling.temperature);
      const buffer = await estimateAdvantages(this.policy, played, this.#settings);
      const { length } = played.flatMap(({ steps }) => steps);
      const learnt = await update(this.policy, buffer, length, this.#settings, this.#steps, signal);
      const collectSeconds = this.#collectSeconds;
      this.#collectSeconds = 0;
      const seconds = collectSeconds + now() - started;
      return {
        step: ++this.#steps,
        ...describeRollout(played),
        ...learnt,
        seconds,
        collectSeconds,
      };
    });
  }

  async evaluate(options: CallOptions = {}): Promise<Evaluation> {
    return this.#alone('evaluate', options, (signal) =>
      evaluatePolicy(this.policy, this.#requireTask(), this.#settings, signal),
    );
  }

  /** Frees the policy and closes the environments. */
  async dispose(): Promise<void> {
    await this.policy.dispose();
    await Player.closeAll(this.#players?.splice(0) ?? []);
    this.#players = undefined;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.dispose();
  }

  #requireTask(): Task {
    if (this.#task) return this.#task;
    throw new InputError(
      'The config has no task. Add one, or pass your own episodes to Trainer.step.',
    );
  }

  /** The weights must not change while they are being played. */
  async #alone<Result>(
    name: string,
    options: CallOptions,
    work: (signal?: AbortSignal) => Promise<Result>,
  ): Promise<Result> {
    const { signal } = validate(callOptions, options, `Trainer.${name}`);
    this.policy.requireLive();
    if (this.#busy)
      throw new Error(`Trainer.${name} was called during another call. Await that one first.`);
    this.#busy = true;
    try {
      return await work(signal);
    } finally {
      this.#busy = false;
    }
  }
}
