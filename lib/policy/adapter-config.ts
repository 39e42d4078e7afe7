/** PEFT's adapter_config.json, for LoRA and OFT, and what the engine makes of it. */

import { z } from 'zod';
import { rule, validate } from '../config/validate';
import type { AdapterTargets } from '../native/types';
import { InputError, show } from '../types/errors';
import {
  type Adaptable,
  among,
  type Part,
  type Selector,
  selectedModules,
  selectorFor,
} from './adapter-modules';

/** Settings that change what the saved weights mean, or that bring weights of other kinds. */
const UNSUPPORTED = [
  'use_dora',
  'lora_bias',
  'modules_to_save',
  'trainable_token_indices',
  'layer_replication',
  'alora_invocation_tokens',
  'use_qalora',
  'target_parameters',
  'use_bdlora',
  'arrow_config',
  'kasa_config',
  'coft',
];
/** These change the base weights before training. */
const BASE_CHANGING_INITS = /^(pissa|olora|corda|loftq|lora_ga|astra)/i;

const selector = z.union([z.string(), z.array(z.string())], 'must be a pattern or a list of names');

const sharedKeys = {
  target_modules: selector,
  exclude_modules: selector.nullish(),
  layers_to_transform: z.union([z.int(), z.array(z.int())]).nullish(),
  bias: z.literal('none').default('none'),
};

const lora = z.looseObject({
  peft_type: z.literal('LORA'),
  r: z.int().min(1).default(8),
  lora_alpha: z.number().default(8),
  use_rslora: z.boolean().default(false),
  rank_pattern: z.record(z.string(), z.int().min(1)).nullish(),
  alpha_pattern: z.record(z.string(), z.number()).nullish(),
  ...sharedKeys,
});

const oft = z
  .looseObject({
    peft_type: z.literal('OFT'),
    r: z.int().min(0).default(0),
    oft_block_size: z.int().min(0).optional(),
    block_share: z.boolean().default(false),
    use_cayley_neumann: z.boolean().default(true),
    num_cayley_neumann_terms: z.int().min(0).max(64).default(5),
    peft_version: z.string().nullish(),
    ...sharedKeys,
  })
  .refine(
    ({ oft_block_size }) => oft_block_size !== undefined,
    rule(
      'is missing, so this is the OFT of PEFT before 0.16. Merge it with that version',
      'oft_block_size',
    ),
  )
  .refine(
    ({ r, oft_block_size = 1 }) => !r !== !oft_block_size,
    rule('or oft_block_size must be 0, but not both', 'r'),
  );

export type AdapterConfig = z.output<typeof lora> | z.output<typeof oft>;

export function checkAdapterConfig(value: unknown, file: string): AdapterConfig {
  const { peft_type } = validate(z.object({ peft_type: z.enum(['LORA', 'OFT']) }), value, file);
  const config = validate(peft_type === 'LORA' ? lora : oft, value, file);
  const isSet = (setting: unknown): boolean =>
    Array.isArray(setting) ? setting.length > 0 : Boolean(setting);
  const refused = BASE_CHANGING_INITS.test(String(config.init_lora_weights))
    ? 'init_lora_weights'
    : UNSUPPORTED.find((key) => isSet(config[key]));
  if (!refused) return config;
  throw new InputError(
    `${file}: ${refused} is ${show(config[refused])}, which is not supported. ` +
      'Merge this adapter with PEFT, and load the merged model instead.',
  );
}

interface Placing {
  targetModules: Selector;
  parts: Part[];
}

type Choices = Partial<Placing> & {
  type?: 'lora' | 'oft';
  rank?: number;
  alpha?: number;
  blockSize?: number;
};

export function withAdapterDefaults({
  type,
  rank = 16,
  alpha = 2 * rank,
  blockSize = 32,
  targetModules = 'all-linear',
  parts = ['decoder'],
}: Choices): Placing &
  ({ type: 'lora'; rank: number; alpha: number } | { type: 'oft'; blockSize: number }) {
  return {
    ...(type === 'oft' ? { type, blockSize } : { type: 'lora', rank, alpha }),
    targetModules,
    parts,
  };
}

export function newAdapterConfig(choices: Choices, model: Adaptable): AdapterConfig {
  const chosen = withAdapterDefaults(choices);
  const shared = {
    task_type: 'CAUSAL_LM',
    peft_version: '0.18.0',
    bias: 'none',
    target_modules: selectorFor(chosen.targetModules, chosen.parts, model),
  };
  return chosen.type === 'oft'
    ? oft.parse({ peft_type: 'OFT', oft_block_size: chosen.blockSize, ...shared })
    : lora.parse({
        peft_type: 'LORA',
        r: chosen.rank,
        lora_alpha: chosen.alpha,
        lora_dropout: 0,
        ...shared,
      });
}

/** The coefficients of Q, Q^2 and so on. PEFT doubled the last too, until it began to note its version. */
function neumannSeries({
  num_cayley_neumann_terms: terms,
  peft_version,
}: z.output<typeof oft>): number[] {
  if (terms < 3) return terms === 2 ? [2] : [];
  return [...Array(Math.max(2, terms - 2)).fill(2), peft_version ? 1 : 2];
}

export function adapterTargets(config: AdapterConfig, model: Adaptable): AdapterTargets {
  const selected = selectedModules(config, model);
  if (config.peft_type === 'OFT') {
    return {
      type: 'oft',
      modules: selected.map((module) => ({ module })),
      blockSize: config.oft_block_size ?? 0,
      blockCount: config.r,
      shared: config.block_share,
      series: config.use_cayley_neumann ? neumannSeries(config) : undefined,
    };
  }
  const modules = selected.map((module) => {
    const own = (patterns?: Record<string, number> | null): number | undefined =>
      Object.entries(patterns ?? {}).find(([key]) =>
        among(`(.*\\.)?(${key})`, module, model.root),
      )?.[1];
    const rank = own(config.rank_pattern) ?? config.r;
    const alpha = own(config.alpha_pattern) ?? config.lora_alpha;
    return { module, rank, scale: alpha / (config.use_rslora ? Math.sqrt(rank) : rank) };
  });
  return { type: 'lora', modules };
}
