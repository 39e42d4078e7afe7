import { Template } from '@huggingface/jinja';
import { z } from 'zod';
import { message } from '../config/message-schema';
import { validate } from '../config/validate';
import { InputError, messageOf } from '../types/errors';
import { type ImageSource, type Message, partsOf, type ToolSchema } from '../types/message';
import { asOpenAiTool, spellOutTools, withParsedArguments } from './tool-format';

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

  /** The conversation, with a placeholder for each image, and by default the opening of the assistant's turn. */
  render(given: readonly Message[], tools: readonly ToolSchema[] = [], opensTurn = true): Rendered {
    const images: Rendered['images'] = [];
    const checked = validate(schema, { messages: given }, 'prompt').messages as Message[];
    const knowsTools = /\btools\b/.test(this.source ?? '');
    const spelt = tools.length === 0 || knowsTools ? checked : spellOutTools(checked, tools);
    const messages = spelt.map((message, index) => {
      const turn = index - (spelt.length - checked.length);
      const parts = partsOf(message).map((each, index): { type: string; text?: string } => {
        if (each.type === 'text') return each;
        const source = each.type === 'image' ? each.image : each.image_url.url;
        images.push({ source, place: `messages[${turn}].content[${index}]` });
        return { type: 'image' };
      });
      // A vision model's template walks a list of parts. A text model's would print it as it stands.
      return {
        ...withParsedArguments(message),
        content: this.readsImages ? parts : parts.map(({ text }) => text).join(''),
      };
    });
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
    const offered = tools.length > 0 ? { tools: tools.map(asOpenAiTool) } : {};
    try {
      this.template ??= new Template(this.source);
      return {
        text: this.template.render({
          ...this.variables,
          ...offered,
          messages,
          add_generation_prompt: opensTurn,
        }),
        images,
      };
    } catch (cause) {
      throw new InputError(`The chat template of ${this.model} failed: ${messageOf(cause)}`, {
        cause,
      });
    }
  }
}
