/** Reads config.json, in the spellings of transformers 4 and 5, and refuses what we would get wrong. */

import { z } from 'zod';
import { readJson } from '../config/files';
import { validate } from '../config/validate';
import type { Architecture } from '../native/types';
import { InputError, show } from '../types/errors';
import { resolveRope } from './rope';

export interface ModelConfig {
  modelType: string;
  architecture: Architecture;
  endTokens: number[];
}

const QWEN_DEFAULTS = {
  vocab_size: 151_936,
  intermediate_size: 22_016,
  max_position_embeddings: 32_768,
  num_key_value_heads: 32,
};

/** What each family's config class assumes of a field that the file leaves out. */
const FAMILY_DEFAULTS: Record<string, object> = {
  llama: {
    vocab_size: 32_000,
    intermediate_size: 11_008,
    max_position_embeddings: 2048,
    eos_token_id: 2,
  },
  qwen2: QWEN_DEFAULTS,
  qwen3: { ...QWEN_DEFAULTS, head_dim: 128 },
};

export const tokenIds = z
  .union([z.int(), z.array(z.int())], 'must be an id or a list of ids')
  .nullish()
  .transform((ids) => [ids ?? []].flat());

const size = z
  .int()
  .min(1)
  .max(2 ** 24);
const flag = z.boolean().default(false);
const unsupported = (what: string) => `must be left out or false, as ${what} is not supported`;
const ropeSection = z.looseObject({ type: z.string().optional() }).nullish();

const schema = z.object({
  vocab_size: size,
  hidden_size: size.default(4096),
  intermediate_size: size,
  num_hidden_layers: size.max(4096).default(32),
  num_attention_heads: size.default(32),
  num_key_value_heads: size.nullish(),
  head_dim: size.nullish(),
  max_position_embeddings: size,
  rms_norm_eps: z.number().min(0).default(1e-6),
  attention_bias: flag,
  mlp_bias: flag,
  tie_word_embeddings: flag,
  eos_token_id: tokenIds,
  rope_theta: z.number().default(10_000),
  partial_rotary_factor: z.number().nullish(),
  rope_scaling: ropeSection,
  rope_parameters: ropeSection,
  hidden_act: z.enum(['silu', 'swish']).default('silu'),
  use_sliding_window: z.literal(false, unsupported('sliding-window attention')).nullish(),
  layer_types: z.array(z.literal('full_attention')).nullish(),
  quantization_config: z.null(unsupported('a quantised checkpoint')).optional(),
});

export function readModelConfig(file: string): ModelConfig {
  const identity = z.looseObject({
    model_type: z.string(),
    architectures: z.array(z.string()).nullish(),
  });
  const raw = validate(identity, readJson(file), file);
  const family = raw.model_type;
  const otherHead = raw.architectures?.find((name) => !name.endsWith('ForCausalLM'));
  if (!Object.hasOwn(FAMILY_DEFAULTS, family) || otherHead) {
    throw new InputError(
      `${file}: the architecture ${show(family)}${otherHead ? ` (${otherHead})` : ''} is not supported. ` +
        `Choose a causal language model of type ${Object.keys(FAMILY_DEFAULTS).join(', ')}.`,
    );
  }
  const c = validate(schema, { ...FAMILY_DEFAULTS[family], ...raw }, file);
  const headDim = c.head_dim ?? Math.floor(c.hidden_size / c.num_attention_heads);
  const section = c.rope_scaling ?? c.rope_parameters;
  const rope = {
    rope_theta: c.rope_theta,
    rope_type: section?.type ?? 'default',
    partial_rotary_factor: c.partial_rotary_factor,
    ...section,
  };
  return {
    modelType: family,
    endTokens: c.eos_token_id,
    architecture: {
      vocabulary: c.vocab_size,
      hidden: c.hidden_size,
      intermediate: c.intermediate_size,
      layers: c.num_hidden_layers,
      heads: c.num_attention_heads,
      kvHeads: c.num_key_value_heads ?? c.num_attention_heads,
      headDim,
      normEps: c.rms_norm_eps,
      qkvBias: family === 'qwen2' || c.attention_bias,
      outputBias: family !== 'qwen2' && c.attention_bias,
      mlpBias: family === 'llama' && c.mlp_bias,
      qkNorm: family === 'qwen3',
      tiedEmbeddings: c.tie_word_embeddings,
      ...resolveRope(rope, headDim, c.max_position_embeddings, file),
    },
  };
}
