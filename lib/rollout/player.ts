import type { Settings } from '../config/schema';
import type { BaseModel } from '../policy/base-model';
import type { Policy } from '../policy/policy';
import type { Observation } from '../types/env';
import type { Episode, EpisodeStep } from '../types/episode';
import { InputError } from '../types/errors';
import type { Prompt, Sample } from '../types/tokens';
import { CheckedEnv, type Task } from './checked-env';
import { unlessAborted } from './concurrency';

export interface PlayOptions {
  policy: Policy;
  sampling: Settings['sampling'];
  /** The seed of the reply at each step of the episode. */
  seedAt(step: number): number;
  signal: AbortSignal;
}

export async function encodeObservation(
  { tokenizer }: BaseModel,
  observation: Observation,
): Promise<Prompt> {
  const isChat = typeof observation === 'string' && tokenizer.template.exists;
  return {
    tokens: await tokenizer.encode(isChat ? [{ role: 'user', content: observation }] : observation),
  };
}

/** One instance of an environment, and the episode that is under way in it. */
export class Player {
  private current?: { observation: Observation; reward: number; length: number };

  private constructor(
    readonly env: CheckedEnv,
    private readonly maxSteps: number,
  ) {}

  static async createMany(task: Task, count: number): Promise<Player[]> {
    const players: Player[] = [];
    try {
      while (players.length < count) {
        const env = await CheckedEnv.create(task);
        if (players[0]?.env.sharesInstanceWith(env)) {
          throw new InputError(
            `The environment ${task.name} gave the same object twice. Episodes run at once, so make a new one each time.`,
          );
        }
        players.push(new Player(env, task.maxSteps));
      }
      return players;
    } catch (error) {
      await Player.closeAll(players).catch(() => {});
      throw error;
    }
  }

  /** Closes every one, even if some fail. */
  static async closeAll(players: readonly Player[]): Promise<void> {
    const closing = players.map(({ env }) => env.close());
    await Promise.allSettled(closing);
    await Promise.all(closing);
  }

  get playing(): boolean {
    return this.current !== undefined;
  }

  async start(seed: number, signal?: AbortSignal): Promise<void> {
    this.current = {
      observation: await unlessAborted(this.env.reset(seed), signal),
      reward: 0,
      length: 0,
    };
  }

  /** Plays until the episode ends or `limit` steps are taken. After a failure it must be started again. */
  async play(limit: number, options: PlayOptions): Promise<Episode> {
    const { policy, signal } = options;
    const { current, env } = this;
    if (!current) throw new Error('No episode is under way.');
    this.current = undefined;
    const steps: EpisodeStep[] = [];
    let prompt = await encodeObservation(policy.base, current.observation);

    while (steps.length < limit) {
      const { sample, action } = await this.decide(prompt, current.length, options);
      const { observation, reward, terminated, truncated, info } = await unlessAborted(
        env.step(action),
        signal,
      );
      steps.push({ prompt, sample, reward });
      current.reward += reward;
      current.length += 1;

      const outcome = { reward: current.reward, length: current.length, success: info?.success };
      if (terminated) return { steps, terminated, outcome };
      current.observation = observation as Observation;
      prompt = await encodeObservation(policy.base, current.observation);
      if (truncated || current.length >= this.maxSteps)
        return { steps, terminated, next: prompt, outcome };
    }
    this.current = current;
    return { steps, terminated: false, next: prompt };
  }

  private async decide(
    prompt: Prompt,
    step: number,
    { policy, sampling, seedAt, signal }: PlayOptions,
  ): Promise<{ sample: Sample; action: unknown }> {
    const open = this.env.actions();
    const actions = [...open.keys()];
    const groups = await policy
      .sample([prompt], { ...sampling, actions, seed: seedAt(step), signal })
      .catch((cause) => {
        if (!(cause instanceof InputError)) throw cause;
        throw new InputError(`${this.env.name}, step ${step + 1} of an episode: ${cause.message}`, {
          cause,
        });
      });
    const sample = groups[0]?.[0] as Sample;
    const chosen = actions[sample.mask.forced.indexOf(sample.tokens.at(-1) as number)];
    return { sample, action: chosen === undefined ? sample.text : open.get(chosen) };
  }
}
