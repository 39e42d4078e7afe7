import { unlessHung } from '../support/concurrency';
import type { EpisodeContext } from '../types/agent';
import type { Observation } from '../types/env';
import { blaming, InputError, show } from '../types/errors';
import type { Message, ToolCall } from '../types/message';
import { anchorText } from './anchor';
import { CheckedEnv, type Move, type MoveResult, type OpenActions } from './checked-env';
import type { LoadedCode } from './load-code';
import type { AnchorInput, Opening, Responder, WorldState } from './responder';
import type { ToolAnswer, ToolAnswers } from './toolbox';

/** Calls the user's code directly. A worker has one of these for each session. */
export class LocalResponder implements Responder {
  private context: EpisodeContext = { row: {}, ground_truth: undefined, seed: 0, state: {} };
  private env?: CheckedEnv;

  private constructor(
    private readonly code: LoadedCode,
    private readonly seconds?: number,
  ) {}

  /** `seconds` limits the awaiting of all but tools. A worker needs none, as the trainer times it. */
  static async open(code: LoadedCode, seconds?: number): Promise<LocalResponder> {
    const responder = new LocalResponder(code, seconds);
    responder.env = code.env && (await responder.timed(CheckedEnv.create(code.env)));
    return responder;
  }

  get parses(): boolean {
    return this.env?.parses ?? false;
  }

  get savesState(): boolean {
    return this.env?.savesState ?? false;
  }

  actions(): OpenActions {
    return this.env?.actions() ?? new Map();
  }

  async reset({ seed, row, ground_truth }: Opening): Promise<Observation | undefined> {
    // A copy, as the group's members and later epochs play the same row.
    const own = structuredClone({ row: row ?? {}, ground_truth });
    this.context = { ...own, seed, state: {} };
    return this.env && this.timed(this.env.reset(seed, row && own.row));
  }

  step(move: Move, open: OpenActions): Promise<MoveResult> {
    return this.timed((this.env as CheckedEnv).play(move, open));
  }

  callTools(calls: readonly ToolCall[], signal?: AbortSignal): Promise<ToolAnswers> {
    return this.code.toolbox.answer(calls, this.context, signal);
  }

  /** With no time limit. */
  callTool(call: ToolCall['function']): Promise<ToolAnswer> {
    return this.code.toolbox.call(call, this.context);
  }

  async askUser(messages: Message[]): Promise<string | undefined> {
    const input = { ...this.context, messages };
    const said = await this.timed(
      blaming('The simulated user threw', () => this.code.user?.(input)),
    );
    if (typeof said === 'string' || said === undefined || said === null) return said ?? undefined;
    throw new InputError(`The simulated user must give a text, or null to end, not ${show(said)}.`);
  }

  async anchor(input: AnchorInput): Promise<string | undefined> {
    const { anchor } = this.code;
    const asking = anchor
      ? blaming('task.anchor threw', () => anchor({ ...this.context, ...input }))
      : this.env?.anchor();
    const state = asking && (await this.timed(asking));
    return state === undefined ? undefined : anchorText(state);
  }

  demonstrate(): Promise<string | undefined> {
    return this.timed((this.env as CheckedEnv).demonstrate());
  }

  async saveState(): Promise<WorldState> {
    const shared = await blaming("The tools' state cannot be saved", () =>
      structuredClone(this.context.state),
    );
    return { env: this.env && (await this.timed(this.env.saveState())), shared };
  }

  async restoreState({ env, shared }: WorldState): Promise<void> {
    this.context.state = shared;
    if (this.env) await this.timed(this.env.restoreState(env));
  }

  async close(): Promise<void> {
    await this.env?.close();
  }

  private timed<Result>(work: Promise<Result>): Promise<Result> {
    return this.seconds === undefined ? work : unlessHung(this.seconds, work);
  }
}
