/** From messages to a prompt's ids and pictures. */

import { randomUUID } from 'node:crypto';
import { InputError } from '../types/errors';
import { callsOf, type Message, type ToolSchema, textOf } from '../types/message';
import type { Prompt, Sequence } from '../types/tokens';
import type { BaseModel } from './base-model';
import type { Rendered } from './chat-template';

async function encodeRendered(
  { tokenizer, architecture, imageProcessor }: BaseModel,
  { text, images }: Rendered,
  addSpecialTokens = false,
): Promise<Prompt> {
  if (!imageProcessor || !architecture.vision)
    return { tokens: await tokenizer.encode(text, addSpecialTokens) };

  const placeholder = tokenizer.spelling(architecture.vision.placeholder);
  const pieces = text.split(placeholder);
  if (pieces.length !== images.length + 1) {
    throw new InputError(
      `A prompt has ${pieces.length - 1} image placeholders (${placeholder}) for ${images.length} images. ` +
        'Give each image as a part of a message, and keep the placeholder out of the text.',
    );
  }
  const processed = await Promise.all(
    images.map(({ source, place }) => imageProcessor.process(source, place, placeholder)),
  );
  const expanded = pieces.map((piece, index) => piece + (processed[index]?.text ?? '')).join('');
  const tokens = await tokenizer.encode(expanded, addSpecialTokens);
  return processed.length > 0
    ? { tokens, images: processed.map(({ image }) => image) }
    : { tokens };
}

/** Messages go through the chat template, which brings its own special tokens. A string does not. */
export async function encodePrompt(
  base: BaseModel,
  input: string | readonly Message[],
  tools: readonly ToolSchema[] = [],
): Promise<Prompt> {
  return typeof input === 'string'
    ? encodeRendered(base, { text: input, images: [] }, true)
    : encodeRendered(base, base.tokenizer.template.render(input, tools));
}

/**
 * The prompt of the next turn: the last one, the ids that were sampled, and then only what the
 * template puts after a reply. Rendering the whole conversation again would tokenise the reply
 * anew, and would let the template rewrite it. This way earlier turns stay a shared prefix.
 */
export async function continuePrompt(
  base: BaseModel,
  { prompt, tokens: reply }: Sequence,
  answers: readonly Message[],
  tools: readonly ToolSchema[],
): Promise<Prompt> {
  const { tokenizer } = base;
  const marker = randomUUID();
  const standIns = [
    { role: 'user', content: '.' },
    { role: 'assistant', content: marker },
  ];
  const { text, images } = tokenizer.template.render([...standIns, ...answers], tools);
  let [, after] = text.split(marker);
  if (after === undefined) {
    throw new InputError(
      `The chat template of ${base.files.name} leaves out the model's own replies.`,
    );
  }
  // The end token is encoded with what follows and then cut off, lest that text get a leading space.
  const last = reply.at(-1) as number;
  const ended =
    tokenizer.endTokens.includes(last) && after.trimStart().startsWith(tokenizer.spelling(last));
  if (ended) after = after.trimStart();
  const added = await encodeRendered(base, { text: after, images });
  const tokens = Int32Array.from([
    ...prompt.tokens,
    ...reply,
    ...added.tokens.subarray(ended ? 1 : 0),
  ]);
  const pictures = [...(prompt.images ?? []), ...(added.images ?? [])];
  return pictures.length > 0 ? { tokens, images: pictures } : { tokens };
}

/** The ids that the model would have to sample to give `turn`, with exactly one end token. */
export async function encodeTurn(
  { tokenizer, files }: BaseModel,
  context: readonly Message[] | string,
  turn: Message,
  tools: readonly ToolSchema[],
): Promise<Int32Array> {
  const { template, endTokens } = tokenizer;
  const isText = typeof context === 'string';
  const before = isText ? context : template.render(context, tools).text;
  const rendered = isText ? '' : template.render([...context, turn], tools, false).text;
  const spelt = rendered.slice(before.length);
  // A template may rewrite a finished turn, as by dropping its reasoning. Then the turn's own text counts.
  const isFaithful =
    !isText &&
    rendered.startsWith(before) &&
    (callsOf(turn).length > 0 || spelt.includes(textOf(turn).trim()));
  if (callsOf(turn).some((call) => !isFaithful || !spelt.includes(call.name)))
    throw new InputError(
      `The chat template of ${files.name} leaves the reply's tool calls out. Give task.tools, and they are spelt out.`,
    );
  const text = isFaithful ? spelt : textOf(turn);
  // Encoded alone, a text may get a leading space. But no token may span the prompt's end.
  const [opening, whole] = await Promise.all([
    tokenizer.encode(before, false),
    tokenizer.encode(before + text, false),
  ]);
  const ids = opening.every((id, at) => id === whole[at])
    ? whole.subarray(opening.length)
    : await tokenizer.encode(text, false);
  const end = ids.findIndex((id) => endTokens.includes(id));
  if (ids.subarray(end + 1).some((id) => endTokens.includes(id)) || (end >= 0 && !isFaithful))
    throw new InputError(
      `The reply holds the end token ${tokenizer.spelling(ids[end] as number)}. Leave it out.`,
    );
  if (end >= 0) return ids.slice(0, end + 1);
  const closing =
    (await tokenizer.encode(rendered, false)).findLast((id) => endTokens.includes(id)) ??
    endTokens[0];
  if (closing !== undefined) return Int32Array.from([...ids, closing]);
  throw new InputError(`${files.name} has no end token, so it cannot learn where a reply ends.`);
}
