import type { Settings } from '../config/schema';
import { type BaseModel, encodePrompt } from '../policy/base-model';
import type { Policy } from '../policy/policy';
import { actionTokens } from '../policy/sampling';
import type { Observation } from '../types/env';
import type { Episode, EpisodeStep } from '../types/episode';
import { InputError, show } from '../types/errors';
import type { Prompt, Sample } from '../types/tokens';
import { CheckedEnv, type Task } from './checked-env';
import { unlessAborted } from './concurrency';

export interface PlayOptions {
  policy: Policy;
  sampling: Settings['sampling'] & { isolated?: boolean };
  /** The seed of the reply at each step of the episode. */
  seedAt(step: number): number;
  signal: AbortSignal;
}

export function encodeObservation(base: BaseModel, observation: Observation): Promise<Prompt> {
  const isChat = typeof observation === 'string' && base.tokenizer.template.exists;
  return encodePrompt(base, isChat ? [{ role: 'user', content: observation }] : observation);
}

/** An unreadable reply is never replaced by a random action: the config must say what happens. */
export function fallbackOf(
  { name, fallback }: Task,
  open: ReadonlyMap<string, unknown>,
): { action: unknown; penalty: number } {
  if (!fallback) {
    throw new InputError(
      `A reply to ${name} may name no action. Say what is played then, as in \`task.fallback: { action: ..., penalty: 1 }\`.`,
    );
  }
  if (open.size === 0) return fallback;
  if (open.has(fallback.action as string))
    return { ...fallback, action: open.get(fallback.action as string) };
  throw new InputError(
    `task.fallback.action is ${show(fallback.action)}, but the actions are ${show([...open.keys()])}.`,
  );
}

/** One instance of an environment, and the episode that is under way in it. */
export class Player {
  private current?: { observation: Observation; reward: number; length: number };

  private constructor(
    readonly env: CheckedEnv,
    private readonly task: Task,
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
        players.push(new Player(env, task));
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
      const { sample, action, penalty } = await this.decide(prompt, current.length, options);
      const { observation, terminated, truncated, info, ...result } = await unlessAborted(
        env.step(action),
        signal,
      );
      const reward = result.reward - penalty;
      steps.push({ prompt, sample, reward });
      current.reward += reward;
      current.length += 1;

      const outcome = { reward: current.reward, length: current.length, success: info?.success };
      if (terminated) return { steps, terminated, outcome };
      current.observation = observation as Observation;
      prompt = await encodeObservation(policy.base, current.observation);
      if (truncated || current.length >= this.task.maxSteps)
        return { steps, terminated, next: prompt, outcome };
    }
    this.current = current;
    return { steps, terminated: false, next: prompt };
  }

  private async decide(
    prompt: Prompt,
    step: number,
    { policy, sampling, seedAt, signal }: PlayOptions,
  ): Promise<{ sample: Sample; action: unknown; penalty: number }> {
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
    const ids = await actionTokens(policy.base.tokenizer, actions);
    const chosen = actions[ids.indexOf(sample.tokens.at(-1) as number)];
    if (chosen !== undefined) return { sample, action: open.get(chosen), penalty: 0 };
    const parsed = actions.length > 0 ? undefined : await this.env.parse(sample.text);
    if (parsed !== undefined && parsed !== null) return { sample, action: parsed, penalty: 0 };
    return { sample, ...fallbackOf(this.task, open) };
  }
}
