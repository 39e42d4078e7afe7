/** The parties to a conversation, other than the model and an environment. */

import type { Message, ToolSchema } from './message';

export interface EpisodeContext {
  row: Record<string, unknown>;
  ground_truth: unknown;
  /** The same for the members of a group. */
  seed: number;
  /** Starts empty in each episode, and is shared by its tools and its simulated user. */
  state: Record<string, unknown>;
}

export interface Tool<Arguments = never> extends ToolSchema {
  /** A JSON schema or a zod schema, against which a call's arguments are checked. */
  parameters?: object;
  /** Gives a text, or a value to be written as JSON. The model is shown whatever this throws. */
  run(args: Arguments, context: EpisodeContext): unknown;
}

/** A tool declared as for OpenAI's API. */
export interface OpenAiTool<Arguments = never> extends Pick<Tool<Arguments>, 'run'> {
  type: 'function';
  function: Omit<Tool, 'run'> & { strict?: boolean | null };
}

/** What the Vercel AI SDK's `tool()` gives. Its own types check the rest. */
export interface AiSdkTool {
  inputSchema?: unknown;
  execute?: unknown;
}

/** Answers each of the model's replies that calls no tool. No answer ends the episode. */
export type SimulatedUser = (
  input: EpisodeContext & { messages: Message[] },
) => string | null | undefined | Promise<string | null | undefined>;

/** A value that is equal for equal states. `observation` is what came since the model's last turn. */
export type AnchorOf = (
  input: EpisodeContext & { messages: Message[]; observation: Message[] },
) => unknown;

/** What an agent is given for one episode. */
export interface AgentInput<Truth = unknown, Row = Record<string, unknown>> {
  /** An OpenAI-compatible endpoint and its key. Both belong to this episode alone. */
  baseURL: string;
  apiKey: string;
  /** The model's name. The endpoint answers to any. */
  model: string;
  /** The row's prompt, after `task.system` and `task.examples`. */
  messages: Message[];
  row: Row;
  ground_truth: Truth;
  /** The same for the members of a group. */
  seed: number;
  /** Aborts when the episode is over, or the run stops. */
  signal: AbortSignal;
}

/** Plays one episode through the endpoint. Without a `task.reward`, it gives a number or `{ score }` as its reward. */
export type Agent<Truth = unknown, Row = Record<string, unknown>> = (
  input: AgentInput<Truth, Row>,
) => unknown;

export type Action =
  | { type: 'text'; content: string }
  | { type: 'tool_call'; name: string; arguments: unknown }
  | { type: 'terminate' };

/** What a policy is shown at a turn. */
export interface View {
  messages: Message[];
  tools: readonly ToolSchema[];
  /** The environment's action texts, if it has any. */
  actions: string[];
  /** For this turn's random choices. */
  seed: number;
  /**
   * The environment's own reply, for an actor that follows it.
   * @internal
   */
  demonstration?: string;
}

/** Plays in the model's place, such as a baseline or a remote model. A string is a text action. */
export type ScriptedPolicy = (view: View) => string | Action | Promise<string | Action>;
