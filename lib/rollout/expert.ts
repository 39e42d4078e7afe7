/** The actor that writes what the environment's `demonstrate` gives, in the ids that the model would have to sample. */

import type { Settings } from '../config/schema';
import type { BaseModel } from '../policy/base-model';
import { encodeTarget } from '../policy/prompt';
import { actionTokens } from '../policy/sampling';
import type { View } from '../types/agent';
import { InputError, show } from '../types/errors';
import type { Prompt } from '../types/tokens';
import { type Actor, readerOf, unsampled } from './actor';

interface Written {
  text: string;
  tokens: Int32Array;
  chosen?: string;
}

const refusal = (reply: string, fault: string): InputError =>
  new InputError(`demonstrate() gave ${show(reply)}, ${fault}.`);

async function thoughtAndAction(
  { tokenizer, chat }: BaseModel,
  reply: string,
  actions: readonly string[],
  mayThink: boolean,
): Promise<Written> {
  const longestFirst = actions.toSorted((a, b) => b.length - a.length);
  const chosen = longestFirst.find((each) => reply.endsWith(each) || reply === each.trim());
  if (chosen === undefined)
    throw refusal(reply, `which must end with one of the actions ${show(actions)}`);
  const thought = mayThink ? reply.slice(0, -chosen.length) : '';
  const ids = await actionTokens(tokenizer, actions);
  const tokens = thought
    ? [...(await tokenizer.encode(chat.controlTokens.escape(thought), false))]
    : [];
  const early = actions.find((_, at) => tokens.includes(ids[at] as number));
  if (early !== undefined)
    throw refusal(
      reply,
      `whose thought holds the action ${show(early)}. The model's turn would end there, so word it another way`,
    );
  const action = ids[actions.indexOf(chosen)] as number;
  return { text: thought + chosen, tokens: Int32Array.from([...tokens, action]), chosen };
}

/** As a row's reply is learnt, so a template that opens a reasoning has it closed. */
async function freeText(
  base: BaseModel,
  reply: string,
  { opening }: Prompt,
  { messages, tools }: View,
): Promise<Written> {
  const turn = { role: 'assistant', content: reply };
  const { prompt, tokens } = await encodeTarget(base, { messages, tools }, turn);
  if (prompt.opening !== opening)
    throw refusal(reply, "but the chat template has turned the model's reasoning off");
  return { text: await base.tokenizer.decode(tokens.subarray(0, -1)), tokens };
}

/** Undefined if the model could have sampled it. */
function obstacleTo(
  { text, tokens: { length } }: Written,
  { maxNewTokens, minNewTokens, stop }: Settings['sampling'],
): string | undefined {
  if (length > maxNewTokens)
    return `which is ${length} tokens, and the model may write only ${maxNewTokens}. Raise sampling.maxNewTokens`;
  if (length <= Math.min(minNewTokens, maxNewTokens - 1))
    return 'which ends sooner than the model may. Lower sampling.minNewTokens';
  if (stop.some((each) => text.slice(0, -1).includes(each)))
    return 'but sampling.stop would end it early';
  return undefined;
}

export function expertActor(base: BaseModel, sampling: Settings['sampling']): Actor {
  return {
    ...readerOf(base, sampling),
    followsDemonstrations: true,
    async reply(prompt, view) {
      const { demonstration = '', actions } = view;
      const written = await (actions.length > 0
        ? thoughtAndAction(base, demonstration, actions, sampling.maxNewTokens > 1)
        : freeText(base, demonstration, prompt, view));
      const obstacle = obstacleTo(written, sampling);
      if (obstacle) throw refusal(demonstration, obstacle);
      const { text, tokens, chosen } = written;
      const content = (prompt.opening ?? '') + text;
      return { sample: unsampled(text, tokens), content, calls: [], chosen };
    },
  };
}
