import { Template } from '@huggingface/jinja';
import { z } from 'zod';
import { rule, validate } from '../config/validate';
import { InputError, messageOf } from '../types/errors';
import type { Message } from '../types/message';

const textPart = z.object({
  type: z.literal('text', "must be 'text', as this model reads no images"),
  text: z.string(),
});

// A text model's template joins strings, and would print a list of parts as it stands.
const content = z.preprocess(
  (given) => (typeof given === 'string' ? [{ type: 'text', text: given }] : (given ?? [])),
  z
    .array(textPart, 'must be a string or a list of parts')
    .transform((parts) => parts.map(({ text }) => text).join('')),
);

const message = z
  .looseObject({ role: z.string().min(1), content: content.optional() })
  .refine((given) => given.content !== undefined || given.tool_calls, rule('is missing', 'content'))
  .transform((given) => ({ ...given, content: given.content ?? '' }));

const schema = z.object({ messages: z.array(message).min(1) });

export class ChatTemplate {
  private template?: Template;

  /** `variables` are the special tokens, such as `bos_token`. */
  constructor(
    private readonly model: string,
    private readonly source: string | undefined,
    private readonly variables: Record<string, string>,
  ) {}

  get exists(): boolean {
    return this.source !== undefined;
  }

  /** The conversation, followed by the opening of the assistant's turn. */
  render(given: readonly Message[]): string {
    const { messages } = validate(schema, { messages: given }, 'prompt');
    if (this.source === undefined) {
      throw new InputError(
        `${this.model} has no chat template. Give it plain text, or choose an instruction-tuned model.`,
      );
    }
    try {
      this.template ??= new Template(this.source);
      return this.template.render({ ...this.variables, messages, add_generation_prompt: true });
    } catch (cause) {
      throw new InputError(`The chat template of ${this.model} failed: ${messageOf(cause)}`, {
        cause,
      });
    }
  }
}
