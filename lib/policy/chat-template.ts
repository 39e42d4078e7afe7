import { Template } from '@huggingface/jinja';
import { z } from 'zod';
import { rule, validate } from '../config/validate';
import { InputError, messageOf } from '../types/errors';
import type { ImageSource, Message } from '../types/message';

const isBytes = (value: unknown): boolean =>
  value instanceof Uint8Array || value instanceof Uint8ClampedArray;

const imageSource = z.custom<ImageSource>(
  (value) =>
    typeof value === 'string' ||
    value instanceof Uint8Array ||
    isBytes((value as { data?: unknown })?.data),
  'must be a path, a data URL, the bytes of a file, or { data, width, height }',
);

const part = z.discriminatedUnion(
  'type',
  [
    z.object({ type: z.literal('text'), text: z.string() }),
    z.object({ type: z.literal('image'), image: imageSource }),
    z
      .object({ type: z.literal('image_url'), image_url: z.object({ url: z.string() }) })
      .transform(({ image_url }) => ({
        type: 'image' as const,
        image: image_url.url as ImageSource,
      })),
  ],
  "must be 'text', 'image' or 'image_url'",
);

const content = z.preprocess(
  (given) => (typeof given === 'string' ? [{ type: 'text', text: given }] : (given ?? [])),
  z.array(part, 'must be a string or a list of parts'),
);

const message = z
  .looseObject({ role: z.string().min(1), content: content.optional() })
  .refine(
    (given) => given.content !== undefined || given.tool_calls,
    rule('is missing', 'content'),
  );

const schema = z.object({ messages: z.array(message).min(1) });

export interface Rendered {
  text: string;
  images: { source: ImageSource; place: string }[];
}

export class ChatTemplate {
  private template?: Template;

  /** `variables` are the special tokens, such as `bos_token`. */
  constructor(
    private readonly model: string,
    private readonly source: string | undefined,
    private readonly variables: Record<string, string>,
    private readonly readsImages: boolean,
  ) {}

  get exists(): boolean {
    return this.source !== undefined;
  }

  /** The conversation, with a placeholder for each image, and the opening of the assistant's turn. */
  render(given: readonly Message[]): Rendered {
    const images: Rendered['images'] = [];
    const messages = validate(schema, { messages: given }, 'prompt').messages.map(
      ({ content = [], ...rest }, turn) => {
        const parts = content.map((each, index): { type: string; text?: string } => {
          if (each.type === 'text') return each;
          images.push({ source: each.image, place: `messages[${turn}].content[${index}]` });
          return { type: 'image' };
        });
        // A vision model's template walks a list of parts. A text model's would print it as it stands.
        return {
          ...rest,
          content: this.readsImages ? parts : parts.map(({ text }) => text).join(''),
        };
      },
    );
    if (images[0] && !this.readsImages) {
      throw new InputError(
        `${images[0].place} is an image, but ${this.model} reads no images. Choose a vision-language model.`,
      );
    }
    if (this.source === undefined) {
      throw new InputError(
        `${this.model} has no chat template. Give it plain text, or choose an instruction-tuned model.`,
      );
    }
    try {
      this.template ??= new Template(this.source);
      return {
        text: this.template.render({ ...this.variables, messages, add_generation_prompt: true }),
        images,
      };
    } catch (cause) {
      throw new InputError(`The chat template of ${this.model} failed: ${messageOf(cause)}`, {
        cause,
      });
    }
  }
}
