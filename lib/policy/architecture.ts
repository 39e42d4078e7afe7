/** Reads config.json, in the spellings of transformers 4 and 5, and refuses what we would get wrong. */

import { z } from 'zod';
import { readJson } from '../config/files';
import { validate } from '../config/validate';
import type { Architecture, Quantization } from '../native/types';
import { InputError, show } from '../types/errors';
import { FAMILIES, type Family } from './families';
import { quantizationConfig } from './quantised-checkpoint';
import { resolveRope, ropeAxes } from './rope';
import type { TowerConfig } from './vision/tower-config';

/** How the checkpoint was saved, by its config's word. */
export interface Storage {
  isBf16: boolean;
  quantization?: Quantization;
}

export interface ModelConfig {
  modelType: string;
  architecture: Architecture;
  endTokens: number[];
  tower?: TowerConfig;
  storage: Storage;
}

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
const ropeSection = z
  .looseObject({
    type: z.string().optional(),
    mrope_section: z.array(z.int().min(0)).length(3).optional(),
  })
  .nullish();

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
});

const identity = z.looseObject({
  model_type: z.string(),
  architectures: z.array(z.string()).nullish(),
  text_config: z.looseObject({ model_type: z.string().optional() }).nullish(),
  tie_word_embeddings: flag,
  eos_token_id: tokenIds,
  quantization_config: quantizationConfig.nullish(),
});

function familyOf(
  { model_type, architectures, text_config }: z.output<typeof identity>,
  file: string,
): Family {
  const family = FAMILIES.get(model_type);
  const otherHead = architectures?.find(
    (name) => !/For(CausalLM|ConditionalGeneration)$/.test(name),
  );
  const inner = text_config?.model_type ?? 'llama';
  const oddity =
    otherHead ??
    (family?.decoder === 'llama' && inner !== 'llama' ? `with a ${inner} decoder` : undefined);
  if (family && !oddity) return family;
  throw new InputError(
    `${file}: the architecture ${show(model_type)}${oddity ? ` (${oddity})` : ''} is not supported. ` +
      `Choose a causal language model of type ${[...FAMILIES.keys()].join(', ')}.`,
  );
}

export function readModelConfig(file: string): ModelConfig {
  const json = readJson(file) as object;
  const raw = validate(identity, json, file);
  const { decoder: family, defaults, root, readTower, mrope } = familyOf(raw, file);
  const c = validate(schema, { ...defaults, ...(raw.text_config ?? json) }, file);
  const headDim = c.head_dim ?? Math.floor(c.hidden_size / c.num_attention_heads);
  const section = c.rope_scaling ?? c.rope_parameters;
  const rope = {
    rope_theta: c.rope_theta,
    rope_type: section?.type ?? 'default',
    partial_rotary_factor: c.partial_rotary_factor,
    ...section,
  };
  return {
    modelType: raw.model_type,
    endTokens: [...raw.eos_token_id, ...c.eos_token_id],
    tower: readTower?.(raw, file),
    storage: {
      isBf16: (raw.dtype ?? raw.torch_dtype) === 'bfloat16',
      quantization: raw.quantization_config ?? undefined,
    },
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
      tiedEmbeddings: raw.tie_word_embeddings || c.tie_word_embeddings,
      root,
      ropeAxes: ropeAxes(
        headDim,
        mrope && { ...mrope, sections: section?.mrope_section ?? mrope.sections },
      ),
      ...resolveRope(rope, headDim, c.max_position_embeddings, file),
    },
  };
}
