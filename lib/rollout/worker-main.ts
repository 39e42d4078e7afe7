/** The program of the worker that runs a task's environment, tools, simulated user and anchor. */

import type { Observation } from '../types/env';
import { messageOf } from '../types/errors';
import type { Message, ToolCall, ToolSchema } from '../types/message';
import { serve } from '../workers/host';
import { sendable } from '../workers/sendable';
import { Whole } from '../workers/values';
import type { Move, OpenActions } from './checked-env';
import { type CodeSources, type LoadedCode, loadCode } from './load-code';
import { LocalResponder } from './local-responder';
import type { AnchorInput, Opening, WorldState } from './responder';
import type { EnvStatus } from './worker-responder';

interface Session {
  responder: LocalResponder;
  /** Those from which the model is choosing. */
  open: OpenActions;
}

let code: LoadedCode;
const sessions = new Map<number, Session>();

/** A method whose params name a session. */
const inSession =
  <Params>(method: (session: Session, params: Params) => unknown) =>
  ({ session, ...params }: { session: number }): unknown =>
    method(sessions.get(session) as Session, params as Params);

/** The actions are read once before each turn, and so not after the last. */
function statusOf(session: Session, hasEnded = false): EnvStatus {
  const { responder } = session;
  const methods = { parses: responder.parses, savesState: responder.savesState };
  try {
    session.open = hasEnded ? new Map() : responder.actions();
    return { ...methods, actions: [...session.open.keys()] };
  } catch (error) {
    return { ...methods, actions: [], actionsError: messageOf(error) };
  }
}

const forTrainer = (observation?: Observation): Observation | undefined =>
  typeof observation === 'object' ? sendable(observation) : observation;

serve(
  {
    async load(sources: CodeSources): Promise<{ tools: readonly ToolSchema[] }> {
      code = await loadCode(sources);
      // As a prompt would spell them, since a library's schema may hold functions.
      return { tools: JSON.parse(JSON.stringify(code.toolbox.schemas)) };
    },
    async open({ session }: { session: number }): Promise<void> {
      sessions.set(session, { responder: await LocalResponder.open(code), open: new Map() });
    },
    reset: inSession(async (session, opening: Opening) => {
      const observation = forTrainer(await session.responder.reset(opening));
      return { observation, status: statusOf(session) };
    }),
    step: inSession(async (session, move: Move) => {
      const result = await session.responder.step(move, session.open);
      const status = statusOf(session, result.terminated || result.truncated);
      return { ...result, observation: forTrainer(result.observation), status };
    }),
    callTool: inSession(({ responder }, call: ToolCall['function']) => responder.callTool(call)),
    askUser: inSession(({ responder }, { messages }: { messages: Message[] }) =>
      responder.askUser(messages),
    ),
    anchor: inSession(({ responder }, input: AnchorInput) => responder.anchor(input)),
    demonstrate: inSession(({ responder }) => responder.demonstrate()),
    saveState: inSession(async ({ responder }) => new Whole(await responder.saveState())),
    restoreState: inSession(async (session, { state }: { state: WorldState }) => {
      await session.responder.restoreState(state);
      return { status: statusOf(session) };
    }),
    async close({ session }: { session: number }): Promise<void> {
      const closing = sessions.get(session);
      sessions.delete(session);
      await closing?.responder.close();
    },
  },
  { saysWhichRuns: true },
);
