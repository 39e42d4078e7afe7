/**
 * transformers 5 takes only the vocabulary from tokenizer.json when the config names one of its
 * own classes, and splits text by that class's rules. We do the same, so that a model is trained
 * on the ids that it will be served. For SmolLM2 this changes how spaces before a digit are cut.
 */

/** A stage of tokenizer.json's pipeline. */
export interface Stage {
  type: string;
  [setting: string]: unknown;
}

export interface Pipeline {
  normalizer?: Stage | null;
  pre_tokenizer?: Stage | null;
  decoder?: Stage | null;
}

export interface ClassSettings {
  tokenizer_class?: string | null;
  add_prefix_space?: boolean | null;
  legacy?: boolean | null;
}

const QWEN_WORDS = String.raw`(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+`;

export function isByteLevel({ decoder }: Pipeline): boolean {
  return JSON.stringify(decoder ?? null).includes('"ByteLevel"');
}

/** The stages that replace those of the file. */
export function stagesOfClass(
  file: Pipeline,
  settings: ClassSettings,
  modelType: string,
): Pipeline {
  // For these two model types transformers overrules the class that the config names.
  const overruled: Record<string, string> = {
    qwen2: 'Qwen2Tokenizer',
    smolvlm: 'TokenizersBackend',
  };
  const named = settings.tokenizer_class?.replace(/Fast$/, '');
  const name =
    overruled[modelType] ?? named ?? (modelType.startsWith('qwen') ? 'Qwen2Tokenizer' : undefined);
  const bytes = (use_regex: boolean): Stage => ({
    type: 'ByteLevel',
    add_prefix_space: settings.add_prefix_space ?? false,
    trim_offsets: true,
    use_regex,
  });

  if (name === 'GPT2Tokenizer') return { normalizer: null, pre_tokenizer: bytes(true) };
  if (name === 'Qwen2Tokenizer') {
    const words = {
      type: 'Split',
      pattern: { Regex: QWEN_WORDS },
      behavior: 'Isolated',
      invert: false,
    };
    return {
      normalizer: { type: 'NFC' },
      pre_tokenizer: { type: 'Sequence', pretokenizers: [words, bytes(false)] },
    };
  }
  if (name === 'LlamaTokenizer' && !isByteLevel(file)) {
    const prepends = settings.legacy ? 'always' : 'first';
    const prepend_scheme = settings.add_prefix_space === false ? 'never' : prepends;
    return {
      normalizer: null,
      pre_tokenizer: { type: 'Metaspace', replacement: '▁', prepend_scheme, split: false },
    };
  }
  return {};
}
