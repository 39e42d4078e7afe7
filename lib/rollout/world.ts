import { unlessAborted } from '../support/concurrency';
import type { EndReason } from '../types/episode';
import { Breakdown, InputError, show } from '../types/errors';
import { asMessages, type Message, type ToolCall } from '../types/message';
import type { Reply } from './actor';
import { anchorOfObservation } from './anchor';
import type { OpenActions } from './checked-env';
import type { Responder, WorldState } from './responder';
import type { Start, Task } from './task';
import type { Responders } from './task-code';
import { named, watched, withinGraceAfter } from './waiting';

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

const envName = ({ env }: Task): string =>
  env ? `The environment ${env.name}` : "The worker for the task's files";

/** Whoever answers the model, one episode at a time: tools, an environment, a simulated user. */
export class World {
  readonly env?: Pick<Responder, 'actions' | 'parses'> & { name: string };
  private readonly all: Responder[];
  private row: Start['row'];
  private signal?: AbortSignal;
  /** The environment broke down while it was being saved. The episode's next turn says so. */
  private breakdown?: Breakdown;

  private constructor(
    private readonly task: Task,
    private readonly responders: Responders,
  ) {
    const { env, agents } = responders;
    this.all = [...new Set([agents, env])];
    this.env = task.env && {
      name: task.env.name,
      actions: () => env.actions(),
      get parses(): boolean {
        return env.parses;
      },
    };
  }

  static async create(task: Task): Promise<World> {
    return new World(
      task,
      await watched(task, envName(task), () => 'its constructor', task.code.open()),
    );
  }

  /** Gives the environment's first observation, if there is one. */
  async reset({ seed, row }: Start, signal?: AbortSignal): Promise<Message[]> {
    this.row = row;
    this.signal = signal;
    this.breakdown = undefined;
    const opening = { seed, row: row?.fields, ground_truth: row?.groundTruth };
    const resetting = Promise.all(this.all.map((each) => each.reset(opening)));
    const seen = await unlessAborted(
      this.askEnv(() => `reset({ seed: ${seed} })`, resetting),
      signal,
    );
    return asMessages(seen.at(-1) ?? []);
  }

  /** `messages` end with the model's turn. `open` are the actions from which it chose. */
  async answer(
    reply: Reply,
    messages: readonly Message[],
    open: OpenActions,
    signal?: AbortSignal,
  ): Promise<Answer> {
    const calls = messages.at(-1)?.tool_calls as ToolCall[] | undefined;
    if (this.breakdown) throw this.breakdown;
    if (reply.terminates) return { messages: [], end: 'terminate' };
    if (calls) return this.callTools(calls, signal);
    if (this.env) return unlessAborted(this.stepEnv(reply, open), signal);
    return this.task.user
      ? unlessAborted(this.askUser(messages), signal)
      : { messages: [], end: 'reply' };
  }

  /** Undefined unless the environment can save its part. One that hangs here must not cost the run its checkpoint. */
  async saveState(): Promise<WorldState | undefined> {
    if (!this.responders.env.savesState || this.breakdown) return undefined;
    const saving = Promise.all(this.all.map((each) => each.saveState()));
    try {
      const parts = await withinGraceAfter(
        this.task.code.signal,
        this.askEnv(() => 'saveState()', saving),
      );
      return parts && { shared: (parts[0] as WorldState).shared, env: parts.at(-1)?.env };
    } catch (error) {
      if (!(error instanceof Breakdown)) throw error;
      this.task.code.warnOnce(error.message);
      this.breakdown = error;
      return undefined;
    }
  }

  async restoreState(state: WorldState): Promise<void> {
    const restoring = Promise.all(this.all.map((each) => each.restoreState(state)));
    await this.askEnv(() => 'restoreState()', restoring);
  }

  async anchor(messages: readonly Message[], observation: readonly Message[]): Promise<string> {
    const { task, responders } = this;
    const input = { messages: [...messages], observation: [...observation] };
    const asking = task.anchor
      ? watched(task, `The anchor ${task.anchor}`, () => 'a call', responders.agents.anchor(input))
      : task.env && this.askEnv(() => 'anchor()', responders.env.anchor(input));
    return (
      (asking && (await unlessAborted(asking, this.signal))) ?? anchorOfObservation(observation)
    );
  }

  async demonstrate(): Promise<string> {
    const asking = this.askEnv(() => 'demonstrate()', this.responders.env.demonstrate());
    const reply = await unlessAborted(asking, this.signal);
    if (typeof reply === 'string') return reply;
    throw new InputError(
      `${envName(this.task)} has no demonstrate method, so supervised training has no replies to learn. Give it one, or give task.data with replies in place of task.env.`,
    );
  }

  async close(): Promise<void> {
    await withinGraceAfter(AbortSignal.abort(), Promise.all(this.all.map((each) => each.close())));
  }

  private askEnv<Result>(call: () => string, work: Promise<Result>): Promise<Result> {
    return watched(this.task, envName(this.task), call, work);
  }

  /** Whether a call is for the reward to judge: the row offers tools, and nothing here could run this one. */
  private isOnlyOffered({ function: call }: ToolCall): boolean {
    const offered = this.row?.tools ?? [];
    const { schemas } = this.task.toolbox;
    const isCalled = ({ name }: { name: string }): boolean => name === call.name;
    if (offered.length === 0 || schemas.some(isCalled)) return false;
    return schemas.length === 0 || offered.some(isCalled);
  }

  private async callTools(calls: readonly ToolCall[], signal?: AbortSignal): Promise<Answer> {
    if (calls.some((call) => this.isOnlyOffered(call))) return { messages: [], end: 'reply' };
    const { messages, misused } = await this.responders.agents
      .callTools(calls, signal)
      .catch((cause) => {
        const names = calls.map((call) => call.function.name).join(', ');
        throw named(cause, 'task.tools', () => `the call of ${names}`);
      });
    return { messages, invalidAction: misused };
  }

  private async stepEnv({ content, chosen }: Reply, open: OpenActions): Promise<Answer> {
    const {
      observation = [],
      reward,
      terminated,
      truncated,
      success,
      invalidAction,
    } = await this.askEnv(
      () => `step(${show(chosen ?? content)})`,
      this.responders.env.step({ content, chosen }, open),
    );
    return {
      messages: asMessages(observation),
      replacesView: !this.task.history,
      reward,
      end: terminated ? 'environment' : truncated ? 'timeLimit' : undefined,
      success,
      invalidAction,
    };
  }

  private async askUser(messages: readonly Message[]): Promise<Answer> {
    const { task, responders } = this;
    const asking = responders.agents.askUser([...messages]);
    const said = await watched(task, `The simulated user ${task.user}`, () => 'a call', asking);
    return said === undefined ? { messages: [], end: 'user' } : { messages: asMessages(said) };
  }
}
