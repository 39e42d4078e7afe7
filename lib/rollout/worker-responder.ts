import { unlessAborted } from '../support/concurrency';
import type { Observation } from '../types/env';
import { InputError } from '../types/errors';
import type { Message, ToolCall } from '../types/message';
import { sendable } from '../workers/sendable';
import { CallFailure, Session } from '../workers/session';
import type { TimeLimit } from '../workers/shared-process';
import type { SharedWorker } from '../workers/shared-worker';
import { Whole } from '../workers/values';
import type { Move, MoveResult, OpenActions } from './checked-env';
import type { AnchorInput, Opening, Responder, WorldState } from './responder';
import { answerInOrder, failedAnswer, type ToolAnswer, type ToolAnswers } from './toolbox';

/** What the trainer must know of an environment without waiting. It comes with each of its answers. */
export interface EnvStatus {
  parses: boolean;
  savesState: boolean;
  /** Only the texts: what `step` receives for each stays in the worker. */
  actions: string[];
  /** Why the actions could not be read. It matters only if they are asked for. */
  actionsError?: string;
}

export interface TaskLimits {
  envSeconds: number;
  toolSeconds: number;
}

/** Stands for a responder that lives in the task's worker, whose program is worker-main.ts. */
export class WorkerResponder implements Responder {
  private readonly session: Session;
  private readonly limit: TimeLimit;
  private status: EnvStatus = { parses: false, savesState: false, actions: [] };

  private constructor(
    worker: SharedWorker,
    private readonly limits: TaskLimits,
    private readonly hasAnchor: boolean,
  ) {
    this.limit = { seconds: limits.envSeconds, failsWhenStuck: true };
    this.session = new Session(worker, this.limit);
  }

  static async open(
    worker: SharedWorker,
    limits: TaskLimits,
    hasAnchor: boolean,
  ): Promise<WorkerResponder> {
    const responder = new WorkerResponder(worker, limits, hasAnchor);
    await responder.session.open();
    return responder;
  }

  get parses(): boolean {
    return this.status.parses;
  }

  get savesState(): boolean {
    return this.status.savesState;
  }

  actions(): OpenActions {
    const { actions, actionsError } = this.status;
    if (actionsError !== undefined) throw new InputError(actionsError);
    return new Map(actions.map((text) => [text, text]));
  }

  async reset(opening: Opening): Promise<Observation | undefined> {
    this.session.beginEpisode();
    return (await this.callEnv<{ observation?: Observation }>('reset', opening)).observation;
  }

  step(move: Move): Promise<MoveResult> {
    return this.callEnv('step', move);
  }

  callTools(calls: readonly ToolCall[], signal?: AbortSignal): Promise<ToolAnswers> {
    const limit = { seconds: this.limits.toolSeconds };
    return answerInOrder(calls, (call) =>
      unlessAborted(
        this.session.call('callTool', call, limit) as Promise<ToolAnswer>,
        signal,
      ).catch((error) => {
        if (error instanceof CallFailure) return failedAnswer(error);
        throw error;
      }),
    );
  }

  askUser(messages: Message[]): Promise<string | undefined> {
    return this.call('askUser', { messages: sendable(messages) });
  }

  anchor({ messages, observation }: AnchorInput): Promise<string | undefined> {
    // An environment's own anchor takes no input.
    return this.call(
      'anchor',
      this.hasAnchor ? { messages: sendable(messages), observation: sendable(observation) } : {},
    );
  }

  demonstrate(): Promise<string | undefined> {
    return this.call('demonstrate', {});
  }

  saveState(): Promise<WorldState> {
    const saving = this.session.call('saveState', {}, this.limit, { changesNothing: true });
    return saving as Promise<WorldState>;
  }

  async restoreState(state: WorldState): Promise<void> {
    await this.callEnv('restoreState', { state: new Whole(state) });
  }

  close(): Promise<void> {
    return this.session.close();
  }

  private call<Result>(method: string, params: object): Promise<Result> {
    return this.session.call(method, params, this.limit) as Promise<Result>;
  }

  private async callEnv<Result>(method: string, params: object): Promise<Result> {
    const result = await this.call<Result & { status: EnvStatus }>(method, params);
    this.status = result.status;
    return result;
  }
}
