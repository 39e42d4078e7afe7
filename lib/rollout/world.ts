import { unlessAborted } from '../support/concurrency';
import type { EpisodeContext } from '../types/agent';
import type { EndReason } from '../types/episode';
import { blaming, InputError, show } from '../types/errors';
import { asMessages, type Message } from '../types/message';
import type { Reply } from './actor';
import { anchorOfObservation, anchorText } from './anchor';
import { CheckedEnv } from './checked-env';
import type { EnvSpec, Start, Task } from './task';

/** What came of a turn. */
export interface Answer {
  messages: Message[];
  /** The messages are the environment's whole observation, and what was said before is forgotten. */
  replacesView?: boolean;
  reward?: number;
  end?: EndReason;
  success?: boolean;
  invalidAction?: boolean;
}

/** An unreadable reply is never replaced by a random action: the config must say what happens. */
export function fallbackOf(
  { name, fallback }: EnvSpec,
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

/** What the model sees: a system message, the task's examples, the row's prompt, the observation. */
export function viewOf(
  { system, examples }: Task,
  row: Start['row'],
  observation: readonly Message[] = [],
): Message[] {
  const messages = [...(row?.prompt ?? []), ...observation];
  const ownRules = messages[0]?.role === 'system' ? messages.splice(0, 1) : undefined;
  return [
    ...(ownRules ?? (system ? [{ role: 'system', content: system }] : [])),
    ...examples,
    ...messages,
  ];
}

export interface WorldState {
  env: unknown;
  shared: EpisodeContext['state'];
}

/** Whoever answers the model, one episode at a time: tools, an environment, a simulated user. */
export class World {
  private context: EpisodeContext = { row: {}, ground_truth: undefined, seed: 0, state: {} };

  private constructor(
    private readonly task: Task,
    readonly env?: CheckedEnv,
  ) {}

  static async create(task: Task): Promise<World> {
    return new World(task, task.env && (await CheckedEnv.create(task.env)));
  }

  /** Gives the environment's first observation, if there is one. */
  async reset({ seed, row }: Start, signal?: AbortSignal): Promise<Message[]> {
    // A copy, as the group's members and later epochs play the same row.
    const own = structuredClone({ row: row?.fields ?? {}, ground_truth: row?.groundTruth });
    this.context = { ...own, seed, state: {} };
    return this.env
      ? asMessages(await unlessAborted(this.env.reset(seed, row && own.row), signal))
      : [];
  }

  /** `messages` end with the model's turn. `open` are the actions from which it chose. */
  async answer(
    reply: Reply,
    messages: readonly Message[],
    open: ReadonlyMap<string, unknown>,
    signal?: AbortSignal,
  ): Promise<Answer> {
    const calls = messages.at(-1)?.tool_calls;
    if (reply.terminates) return { messages: [], end: 'terminate' };
    if (calls) {
      const { messages, misused } = await this.task.toolbox.answer(calls, this.context, signal);
      return { messages, invalidAction: misused };
    }
    if (this.env) return unlessAborted(this.stepEnv(this.env, reply, open), signal);
    return this.task.user
      ? unlessAborted(this.askUser(messages), signal)
      : { messages: [], end: 'reply' };
  }

  /** Undefined unless the environment can save its part. */
  async saveState(): Promise<WorldState | undefined> {
    const { env, context } = this;
    if (!env?.savesState) return undefined;
    const shared = await blaming("The tools' state cannot be saved", () =>
      structuredClone(context.state),
    );
    return { env: await env.saveState(), shared };
  }

  async restoreState({ env, shared }: WorldState): Promise<void> {
    this.context.state = shared;
    await this.env?.restoreState(env);
  }

  async anchor(messages: readonly Message[], observation: readonly Message[]): Promise<string> {
    const { anchor } = this.task;
    const input = { ...this.context, messages: [...messages], observation: [...observation] };
    const state = anchor
      ? await blaming('task.anchor threw', () => anchor(input))
      : await this.env?.anchor();
    return state === undefined ? anchorOfObservation(observation) : anchorText(state);
  }

  private async stepEnv(
    env: CheckedEnv,
    reply: Reply,
    open: ReadonlyMap<string, unknown>,
  ): Promise<Answer> {
    const parsed = open.size > 0 ? undefined : await env.parse(reply.content);
    const invalidAction = reply.chosen === undefined && (parsed === undefined || parsed === null);
    const { action, penalty } = invalidAction
      ? fallbackOf(this.task.env as EnvSpec, open)
      : { action: parsed ?? open.get(reply.chosen as string), penalty: 0 };
    const { observation = [], reward, terminated, truncated, info } = await env.step(action);
    return {
      messages: asMessages(observation),
      replacesView: !this.task.history,
      reward: reward - penalty,
      end: terminated ? 'environment' : truncated ? 'timeLimit' : undefined,
      success: info?.success,
      invalidAction,
    };
  }

  private async askUser(messages: readonly Message[]): Promise<Answer> {
    const input = { ...this.context, messages: [...messages] };
    const said = await blaming('The simulated user threw', () => this.task.user?.(input));
    if (typeof said === 'string') return { messages: asMessages(said) };
    if (said === undefined || said === null) return { messages: [], end: 'user' };
    throw new InputError(`The simulated user must give a text, or null to end, not ${show(said)}.`);
  }
}
