import { Tokenizer as Backend } from 'tokenizers';
import { z } from 'zod';
import { readJson, readText } from '../config/files';
import { validate } from '../config/validate';
import { InputError, messageOf, show } from '../types/errors';
import { type ModelConfig, tokenIds } from './architecture';
import { ChatTemplate } from './chat-template';
import { type ModelFiles, readOptionalJson, requireFile } from './model-files';
import { byteLevelBytes, sentencePieceBytes } from './token-bytes';
import { isByteLevel, stagesOfClass } from './tokenizer-classes';

const MAX_TEXT_LENGTH = 2 ** 24;

const special = z
  .union([z.string(), z.object({ content: z.string() }).transform(({ content }) => content)])
  .nullish();
const specialTokens = {
  bos_token: special,
  eos_token: special,
  pad_token: special,
  unk_token: special,
};

const settingsSchema = z.object({
  ...specialTokens,
  chat_template: z
    .union([z.string(), z.array(z.object({ name: z.string(), template: z.string() }))])
    .nullish(),
  tokenizer_class: z.string().nullish(),
  add_prefix_space: z.boolean().nullish(),
  legacy: z.boolean().nullish(),
});

const stage = z.looseObject({ type: z.string() }).nullish();
const fileSchema = z.looseObject({
  decoder: stage,
  added_tokens: z.array(z.looseObject({ content: z.string() })).default([]),
});

/** Text to ids and back, as transformers does it. It needs none of the model's weights. */
export class Tokenizer {
  /** Ids that no reply may hold: placeholders, and those that only pad the vocabulary. */
  readonly unspeakableIds: Int32Array;
  private readonly tokens: (string | null)[];
  /** Every step of every episode asks for the same few. */
  private readonly actionIds = new Map<string, number>();

  private constructor(
    private readonly backend: Backend,
    readonly template: ChatTemplate,
    /** The ids that end a reply. */
    readonly endTokens: readonly number[],
    private readonly bytesOf: (token: string) => Uint8Array,
    { architecture: { vocabulary }, tower }: ModelConfig,
  ) {
    const placeholders = tower ? [tower.shape.placeholder, ...tower.otherPlaceholders] : [];
    this.tokens = Array.from({ length: vocabulary }, (_, id) => backend.idToToken(id));
    this.unspeakableIds = Int32Array.from(
      this.tokens.flatMap((token, id) => (token === null || placeholders.includes(id) ? [id] : [])),
    );
  }

  static async open(files: ModelFiles, model: ModelConfig): Promise<Tokenizer> {
    const remedy = "Save the tokenizer beside the model, with transformers' save_pretrained.";
    const file = await requireFile(files, 'tokenizer.json', remedy);
    const settings = await readOptionalJson(files, 'tokenizer_config.json', settingsSchema);
    const older = await readOptionalJson(files, 'special_tokens_map.json', z.object(specialTokens));
    const generation = await readOptionalJson(
      files,
      'generation_config.json',
      z.object({ eos_token_id: tokenIds }),
    );
    const ofProcessor =
      model.tower &&
      (await readOptionalJson(
        files,
        'chat_template.json',
        z.object({ chat_template: z.string().optional() }),
      ));
    const templateFile = await files.find('chat_template.jinja');

    const saved = validate(fileSchema, readJson(file), file);
    const stages = stagesOfClass(saved, settings, model.modelType);
    let backend: Backend;
    try {
      // A saved truncation or padding would change prompts silently.
      backend = Backend.fromString(
        JSON.stringify({ ...saved, ...stages, truncation: null, padding: null }),
      );
    } catch (cause) {
      throw new InputError(`${file} is not a valid tokenizer: ${messageOf(cause)}. ${remedy}`, {
        cause,
      });
    }

    const variables: Record<string, string> = {};
    for (const key of z.object(specialTokens).keyof().options) {
      const token = settings[key] ?? older[key];
      if (token) variables[key] = token;
    }
    const inline = Array.isArray(settings.chat_template)
      ? settings.chat_template.find(({ name }) => name === 'default')?.template
      : settings.chat_template;
    // Jinja reads any line ending as a newline.
    const source = (
      ofProcessor?.chat_template ?? (templateFile ? readText(templateFile) : inline)
    )?.replace(/\r\n?/g, '\n');

    const { vocabulary } = model.architecture;
    const ends = [
      ...model.endTokens,
      ...generation.eos_token_id,
      backend.tokenToId(variables.eos_token ?? '') ?? -1,
    ];
    const added = new Set(saved.added_tokens.map(({ content }) => content));
    const pieceBytes = isByteLevel(saved) ? byteLevelBytes : sentencePieceBytes;
    return new Tokenizer(
      backend,
      new ChatTemplate(files.name, source, variables, model.tower !== undefined),
      [...new Set(ends)].filter((id) => id >= 0 && id < vocabulary),
      (token) => (added.has(token) ? Buffer.from(token) : pieceBytes(token)),
      model,
    );
  }

  async decode(tokens: Int32Array): Promise<string> {
    return this.backend.decode(Array.from(tokens), false);
  }

  /** Each token's text. A character that several spell goes to the last of them. */
  pieces(tokens: Int32Array): string[] {
    const decoder = new TextDecoder();
    return Array.from(tokens, (id, at) =>
      decoder.decode(this.bytes(id), { stream: at < tokens.length - 1 }),
    );
  }

  /** The one token that spells an action. */
  async actionToken(action: string): Promise<number> {
    const known = this.actionIds.get(action);
    if (known !== undefined) return known;
    const ids = await this.encode(action, false);
    const spells = (id: number): boolean => Buffer.from(action).equals(this.bytes(id));
    // SentencePiece puts a space before any text that it encodes alone.
    const id = ids.findLast(spells) ?? (ids.length === 1 ? ids[0] : undefined);
    if (id !== undefined) {
      this.actionIds.set(action, id);
      return id;
    }
    const pieces = Array.from(ids, (each) => show(Buffer.from(this.bytes(each)).toString()));
    throw new InputError(
      `The action ${show(action)} is ${ids.length} tokens for this model (${pieces.join(', ')}), and ` +
        'must be exactly one. Choose a short, common word; a leading space often helps.',
    );
  }

  spelling(id: number): string {
    const token = this.tokens[id];
    if (token) return token;
    throw new InputError(`The model's config names token ${id}, which its tokenizer lacks.`);
  }

  /** Every token's bytes, by id. */
  allBytes(): Uint8Array[] {
    return this.tokens.map((_, id) => this.bytes(id));
  }

  private bytes(id: number): Uint8Array {
    return this.bytesOf(this.tokens[id] ?? '');
  }

  async encode(text: string, addSpecialTokens: boolean): Promise<Int32Array> {
    if (text.length > MAX_TEXT_LENGTH) {
      throw new InputError(
        `A prompt of ${text.length} characters is too long: the limit is ${MAX_TEXT_LENGTH}.`,
      );
    }
    return Int32Array.from((await this.backend.encode(text, null, { addSpecialTokens })).getIds());
  }
}
