import { withinSeconds } from '../support/concurrency';
import { compileSchema, type SchemaCheck } from '../support/json-schema';
import { isRecord, tryParseJson } from '../support/plain';
import type { EpisodeContext, Tool } from '../types/agent';
import { InputError, messageOf } from '../types/errors';
import type { Message, ToolCall, ToolSchema } from '../types/message';

/** JSON would write either as {}. */
const withCollections = (_key: string, value: unknown): unknown =>
  value instanceof Map ? Object.fromEntries(value) : value instanceof Set ? [...value] : value;

/** A task's tools. Whatever goes wrong in a call is told to the model, which may learn from it. */
export class Toolbox {
  readonly schemas: readonly ToolSchema[];
  private readonly byName = new Map<string, { tool: Tool; check?: SchemaCheck }>();

  constructor(
    tools: readonly Tool[],
    private readonly timeoutSeconds: number,
  ) {
    this.schemas = tools.map(({ name, description, parameters }) => ({
      name,
      description,
      parameters,
    }));
    for (const tool of tools) {
      const { name, parameters } = tool;
      if (this.byName.has(name)) throw new InputError(`task.tools: two tools are called ${name}.`);
      const check =
        parameters && compileSchema(`task.tools: ${name}'s parameters`, parameters, 'arguments');
      this.byName.set(name, { tool, check });
    }
  }

  /** Runs the calls in order. `misused` says that one named no tool, or had wrong arguments. */
  async answer(
    calls: readonly ToolCall[],
    context: EpisodeContext,
    signal?: AbortSignal,
  ): Promise<{ messages: Message[]; misused: boolean }> {
    const messages: Message[] = [];
    let misused = false;
    for (const { id, function: call } of calls) {
      const args = tryParseJson(call.arguments);
      const fault = this.faultOf(call.name, args);
      misused ||= fault !== undefined;
      const content = fault ? `Error: ${fault}` : await this.run(call.name, args, context, signal);
      messages.push({ role: 'tool', tool_call_id: id, name: call.name, content });
    }
    return { messages, misused };
  }

  private faultOf(name: string, args: unknown): string | undefined {
    if (name === '') return 'a call must be JSON, as in {"name": ..., "arguments": {...}}.';
    const found = this.byName.get(name);
    if (!found)
      return `there is no such tool. The tools are: ${[...this.byName.keys()].join(', ')}.`;
    return isRecord(args) ? found.check?.(args) : 'arguments must be a JSON object.';
  }

  private async run(
    name: string,
    args: unknown,
    context: EpisodeContext,
    signal?: AbortSignal,
  ): Promise<string> {
    const running = async (): Promise<unknown> =>
      this.byName.get(name)?.tool.run(args as never, context);
    try {
      const result = await withinSeconds(this.timeoutSeconds, running(), signal);
      return typeof result === 'object'
        ? JSON.stringify(result, withCollections)
        : String(result ?? '');
    } catch (error) {
      signal?.throwIfAborted();
      return `Error: ${messageOf(error)}`;
    }
  }
}
