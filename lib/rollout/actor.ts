/** Who takes the turns: the model, or a script in its place. */

import { z } from 'zod';
import type { Settings } from '../config/schema';
import { validate } from '../config/validate';
import type { BaseModel } from '../policy/base-model';
import type { Conversation } from '../policy/chat/format';
import type { ChatContext } from '../policy/chat/template';
import { type ParsedReply, parseToolCalls } from '../policy/chat/tool-calls';
import type { ReplyParser } from '../policy/chat/tool-parser';
import type { Policy } from '../policy/policy';
import { continuePrompt, encodeConversation } from '../policy/prompt';
import { actionTokens } from '../policy/sampling';
import { unlessAborted } from '../support/concurrency';
import type { ScriptedPolicy, View } from '../types/agent';
import { blaming } from '../types/errors';
import { type Message, type ToolSchema, textOf } from '../types/message';
import type { Prompt, Sample, Sequence } from '../types/tokens';
import { countReasoning, optionsFor, upToFirstCall, type Wishes } from './wishes';

export interface Reply {
  sample: Sample;
  /** The whole turn's text outside any calls, with what the prompt had written of it. */
  content: string;
  calls: ParsedReply['calls'];
  /** The one of the view's `actions` that it ended with. */
  chosen?: string;
  terminates?: boolean;
  /** Counted only for a reply that had wishes. */
  reasoningTokens?: number;
  /** The stop strings that it was sampled with, if it was sampled. */
  stop?: readonly string[];
}

export interface Actor {
  /** Its view must have the environment's `demonstration`. */
  followsDemonstrations?: boolean;
  read(conversation: Conversation): Promise<Prompt>;
  readOn(turn: Sequence, answers: readonly Message[], context: ChatContext): Promise<Prompt>;
  /** Whether so many tokens can follow: by default, a whole reply. */
  fits(prompt: Prompt, replyTokens?: number): boolean;
  reply(prompt: Prompt, view: View, signal: AbortSignal, wishes?: Wishes): Promise<Reply>;
}

async function readTurn(
  { opening = '' }: Prompt,
  text: string,
  tools: readonly ToolSchema[],
  parse: ReplyParser,
): Promise<Pick<Reply, 'content' | 'calls'>> {
  return tools.length > 0 ? parse(opening + text, tools) : { content: opening + text, calls: [] };
}

/** The part of an actor that reads prompts as this model does. */
export function readerOf(
  base: BaseModel,
  { maxNewTokens }: Settings['sampling'],
): Omit<Actor, 'reply'> {
  return {
    read: (conversation) => encodeConversation(base, conversation),
    readOn: (turn, answers, context) => continuePrompt(base, turn, answers, context),
    fits: ({ tokens }, replyTokens = maxNewTokens) =>
      tokens.length + replyTokens <= base.architecture.context,
  };
}

/** `how` has some of the options of `Policy.sample`. */
export function modelActor(
  policy: Policy,
  sampling: Settings['sampling'],
  how: { isolated?: boolean; frozen?: number; keepsTape?: boolean } = {},
): Actor {
  const { base } = policy;
  return {
    ...readerOf(base, sampling),
    async reply(prompt, { tools, actions, seed }, signal, wishes) {
      const options = {
        ...sampling,
        ...(wishes && optionsFor(wishes, { base, sampling }, prompt, tools)),
      };
      const [group] = await policy.sample([prompt], {
        ...options,
        ...how,
        actions,
        seed,
        signal,
      });
      const whole = group?.[0] as Sample;
      // A form allows one call at most.
      const isCut = wishes?.oneCall && tools.length > 0 && !options.form;
      const sample = isCut ? await upToFirstCall(base, prompt, whole, tools) : whole;
      const ids = await actionTokens(base.tokenizer, actions);
      const chosen = actions[ids.indexOf(sample.tokens.at(-1) as number)];
      const said = await readTurn(prompt, sample.text, tools, base.chat.parseReply);
      const counted = wishes && { reasoningTokens: countReasoning(base.tokenizer, prompt, sample) };
      return { sample, ...said, chosen, stop: options.stop, ...counted };
    },
  };
}

const actionSchema = z.object({
  action: z.discriminatedUnion(
    'type',
    [
      z.strictObject({ type: z.literal('text'), content: z.string() }),
      z.strictObject({ type: z.literal('tool_call'), name: z.string(), arguments: z.unknown() }),
      z.strictObject({ type: z.literal('terminate') }),
    ],
    "must be 'text', 'tool_call' or 'terminate'",
  ),
});

/** A reply that was given, and so has no log-probs. */
export function unsampled(text: string, tokens: Int32Array = new Int32Array()): Sample {
  const [ids, numbers] = [new Int32Array(), new Float32Array(tokens.length)];
  const mask = { banned: ids, bannedEarly: ids, earlyLength: 0, forced: ids, forcedPosition: 0 };
  const scores = { logProbs: numbers, values: numbers, entropy: numbers };
  return { tokens, ...scores, text, stopReason: 'stopToken', temperature: 0, mask };
}

/** It has no tokens, so its episodes can be evaluated but not trained on. */
export function scriptedActor(policy: ScriptedPolicy, parse: ReplyParser = parseToolCalls): Actor {
  const tokens = new Int32Array();
  return {
    read: async ({ prefill }) => (prefill ? { tokens, opening: textOf(prefill) } : { tokens }),
    readOn: async () => ({ tokens }),
    fits: () => true,
    async reply(prompt, view, signal) {
      const given = await unlessAborted(
        blaming('The policy threw', () => policy(view)),
        signal,
      );
      const spelt = typeof given === 'string' ? { type: 'text', content: given } : given;
      const { action } = validate(actionSchema, { action: spelt }, "The policy's result");
      if (action.type === 'terminate')
        return { sample: unsampled(''), content: '', calls: [], terminates: true };
      if (action.type === 'tool_call') {
        const args =
          typeof action.arguments === 'string'
            ? action.arguments
            : JSON.stringify(action.arguments ?? {});
        return {
          sample: unsampled(JSON.stringify(action)),
          content: '',
          calls: [{ name: action.name, arguments: args }],
        };
      }
      const { content } = action;
      const chosen = view.actions.find((each) => each.trim() === content.trim());
      const said = await readTurn(prompt, content, view.tools, parse);
      return { sample: unsampled(content), ...said, chosen };
    },
  };
}
