/** Finds the part of a row that supervised training learns. */

import type { Row } from '../../types/agent';
import { InputError, show } from '../../types/errors';
import { callsOf, hasImages, type Message, textOf } from '../../types/message';
import { machineReply } from '../machines/prompt';
import { columnKey, fieldAt } from './columns';

const isTurn = ({ role }: Message): boolean => role === 'assistant';

function replyIn({ place, fields }: Row, name: string, given: unknown): Message[] {
  const isMachine = columnKey(name) === 'machine';
  const content = isMachine ? machineReply(String(fieldAt(fields, 'cot') ?? ''), given) : given;
  if (['string', 'number', 'boolean'].includes(typeof content))
    return [{ role: 'assistant', content: String(content) }];
  throw new InputError(
    `${place}: ${name} must be a text or a list of { role, content }, not ${show(given)}.`,
  );
}

/**
 * With a completion, turns within the prompt are only context. Without one, the row is a whole
 * conversation, and is cut before the assistant's first turn.
 */
export function withCompletion(row: Row, name: string, given: unknown, asList?: Message[]): Row {
  const { place, prompt } = row;
  const isWhole = given === undefined || (isTurn(prompt.at(-1) as Message) && !asList);
  const cut = isWhole ? prompt.findIndex(isTurn) : prompt.length;
  const completion = isWhole ? prompt.slice(cut) : (asList ?? replyIn(row, name, given));
  const turns = cut < 0 ? [] : completion.filter(isTurn);
  if (
    turns.length === 0 ||
    turns.some((turn) => textOf(turn).trim() === '' && callsOf(turn).length === 0)
  ) {
    throw new InputError(
      `${place}: ${name} is missing or empty, so there is no reply to learn. Give one, or end the messages with the assistant's.`,
    );
  }
  if (cut === 0)
    throw new InputError(
      `${place}: the messages open with the assistant's. Put a prompt before it.`,
    );
  if (hasImages(turns))
    throw new InputError(
      `${place}: the assistant's turn holds an image, which a model cannot write.`,
    );
  return { ...row, prompt: prompt.slice(0, cut), completion };
}
