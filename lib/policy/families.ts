/** What sets each supported `model_type` apart. */

import {
  readIdeficsTower,
  readQwen2Tower,
  readQwen3Tower,
  readQwen25Tower,
  type TowerConfig,
} from './vision/tower-config';

export interface Family {
  decoder: 'llama' | 'qwen2' | 'qwen3';
  /** What its config class assumes of a field that the file leaves out. */
  defaults: object;
  /** Of the decoder's modules, as transformers 5 names them. */
  root: string;
  readTower?(config: unknown, file: string): TowerConfig;
  /** M-RoPE: how many frequencies turn with time, row and column, and whether they take turns. */
  mrope?: { sections: number[]; interleaved: boolean };
}

const LLAMA = {
  vocab_size: 32_000,
  intermediate_size: 11_008,
  max_position_embeddings: 2048,
  eos_token_id: 2,
};
const QWEN2 = {
  vocab_size: 151_936,
  intermediate_size: 22_016,
  max_position_embeddings: 32_768,
  num_key_value_heads: 32,
};
const QWEN3 = { ...QWEN2, head_dim: 128 };

const idefics: Family = {
  decoder: 'llama',
  defaults: LLAMA,
  root: 'model.text_model.',
  readTower: readIdeficsTower,
};

const qwen2Vl: Family = {
  decoder: 'qwen2',
  root: 'model.language_model.',
  mrope: { sections: [16, 24, 24], interleaved: false },
  defaults: {
    vocab_size: 152_064,
    hidden_size: 8192,
    intermediate_size: 29_568,
    num_hidden_layers: 80,
    num_attention_heads: 64,
    num_key_value_heads: 8,
    max_position_embeddings: 32_768,
    rms_norm_eps: 1e-5,
    rope_theta: 1e6,
  },
};

export const FAMILIES: ReadonlyMap<string, Family> = new Map<string, Family>([
  ['llama', { decoder: 'llama', defaults: LLAMA, root: 'model.' }],
  ['qwen2', { decoder: 'qwen2', defaults: QWEN2, root: 'model.' }],
  ['qwen3', { decoder: 'qwen3', defaults: QWEN3, root: 'model.' }],
  ['idefics3', idefics],
  ['smolvlm', idefics],
  ['qwen2_vl', { ...qwen2Vl, readTower: readQwen2Tower }],
  ['qwen2_5_vl', { ...qwen2Vl, readTower: readQwen25Tower }],
  [
    'qwen3_vl',
    {
      decoder: 'qwen3',
      defaults: { ...QWEN3, max_position_embeddings: 128_000, rope_theta: 5e5 },
      root: qwen2Vl.root,
      readTower: readQwen3Tower,
      mrope: { sections: [24, 20, 20], interleaved: true },
    },
  ],
]);

/** Qwen's vision checkpoints, and adapters of them, come in an older spelling too. */
export function currentName(name: string, root: string): string {
  if (root !== qwen2Vl.root) return name;
  return name
    .replace(/^visual\./, 'model.visual.')
    .replace(/^model\.(?=layers|embed_tokens|norm)/, root);
}

export function olderName(name: string, root: string): string {
  return root === qwen2Vl.root
    ? name.replace(root, 'model.').replace(/^model\.visual\./, 'visual.')
    : name;
}
