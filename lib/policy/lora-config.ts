/** PEFT's adapter_config.json, and which modules it adapts. */

import { z } from 'zod';
import { didYouMean } from '../config/suggest';
import { validate } from '../config/validate';
import type { LoraTarget } from '../native/types';
import { InputError, messageOf, show } from '../types/errors';
import { olderName } from './families';

/** What targets are chosen from. */
export interface Adaptable {
  modules: readonly string[];
  /** The start of the decoder's module paths. */
  root: string;
}

type Part = 'decoder' | 'connector' | 'tower';

function partOf(module: string, root: string): Part {
  if (module.startsWith(`${root}layers.`)) return 'decoder';
  return /connector|merger/.test(module) ? 'connector' : 'tower';
}

const frozenModules = (root: string): string[] => ['lm_head', `${root}embed_tokens`];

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
];
/** These change the base weights before training. */
const BASE_CHANGING_INITS = /^(pissa|olora|corda|loftq|lora_ga|astra)/i;

const selector = z.union([z.string(), z.array(z.string())], 'must be a pattern or a list of names');

const schema = z.looseObject({
  peft_type: z.literal('LORA'),
  r: z.int().min(1).default(8),
  lora_alpha: z.number().default(8),
  use_rslora: z.boolean().default(false),
  target_modules: selector,
  exclude_modules: selector.nullish(),
  layers_to_transform: z.union([z.int(), z.array(z.int())]).nullish(),
  rank_pattern: z.record(z.string(), z.int().min(1)).nullish(),
  alpha_pattern: z.record(z.string(), z.number()).nullish(),
  bias: z.literal('none').default('none'),
});

export type LoraConfig = z.output<typeof schema>;

export function checkLoraConfig(value: unknown, file: string): LoraConfig {
  const config = validate(schema, value, file);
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

interface LoraOptions {
  rank?: number;
  alpha?: number;
  targetModules?: string | string[];
  parts?: Part[];
}

export function withLoraDefaults({
  rank = 16,
  alpha = 2 * rank,
  targetModules = 'all-linear',
  parts = ['decoder'],
}: LoraOptions): Required<LoraOptions> & { type: 'lora' } {
  return { type: 'lora', rank, alpha, targetModules, parts };
}

export function newLoraConfig(options: LoraOptions, { modules, root }: Adaptable): LoraConfig {
  const { rank, alpha, targetModules, parts } = withLoraDefaults(options);
  const absent = parts.find((part) => !modules.some((module) => partOf(module, root) === part));
  if (absent) throw new InputError(`parts: this model has no ${absent}.`);
  const open = modules.filter((module) => parts.includes(partOf(module, root)));
  const candidates = [...open, ...frozenModules(root)];
  const names = [...new Set(open.map((module) => module.replace(/.*\./, '')))];
  // PEFT passes over a name that matches nothing, which would hide a typo.
  for (const name of typeof targetModules === 'string' ? [] : targetModules) {
    if (candidates.some((module) => selects([name], module))) continue;
    throw new InputError(
      `targetModules: there is no ${name}.${didYouMean(name, names) || ` Choose from ${names.join(', ')}.`}`,
    );
  }
  const chosen = targetModules === 'all-linear' ? names : targetModules;
  const missed = parts.find(
    (part) => !open.some((module) => partOf(module, root) === part && selects(chosen, module)),
  );
  if (missed && parts.length > 1) {
    throw new InputError(
      `targetModules names no layer of the ${missed}. Choose from ${names.join(', ')}.`,
    );
  }
  return {
    peft_type: 'LORA',
    task_type: 'CAUSAL_LM',
    peft_version: '0.18.0',
    r: rank,
    lora_alpha: alpha,
    lora_dropout: 0,
    use_rslora: false,
    bias: 'none',
    // In a vision model, short names would also match parts that were not asked for.
    target_modules:
      root === 'model.' ? chosen : candidates.filter((module) => selects(chosen, module)),
  };
}

function fullMatch(pattern: string, module: string): boolean {
  try {
    return new RegExp(`^(?:${pattern})$`).test(module);
  } catch (cause) {
    throw new InputError(`The adapter has a bad module pattern: ${messageOf(cause)}.`, { cause });
  }
}

function selects(selection: string | string[], module: string): boolean {
  if (selection === 'all-linear') return !/lm_head|embed_tokens/.test(module);
  if (typeof selection === 'string') return fullMatch(selection, module);
  return selection.some((name) => module === name || module.endsWith(`.${name}`));
}

export function loraTargets(config: LoraConfig, { modules, root }: Adaptable): LoraTarget[] {
  const spellings = (module: string): string[] => [module, olderName(module, root)];
  const among = (selection: string | string[], module: string): boolean =>
    spellings(module).some((name) => selects(selection, name));
  const chosen = (module: string): boolean =>
    among(config.target_modules, module) && !among(config.exclude_modules ?? [], module);
  const frozen = frozenModules(root).find(chosen);
  if (frozen) {
    throw new InputError(
      `An adapter on ${frozen} is not supported: the output layer and the embeddings stay frozen, ` +
        'and are often one tied matrix. Adapt the attention and MLP projections only.',
    );
  }
  const onlyLayers = [config.layers_to_transform ?? []].flat();
  const targets = modules
    .filter(
      (module) =>
        onlyLayers.length === 0 || onlyLayers.includes(Number(/\.(\d+)\./.exec(module)?.[1])),
    )
    .filter(chosen)
    .map((module) => {
      const own = (patterns?: Record<string, number> | null): number | undefined =>
        Object.entries(patterns ?? {}).find(([key]) => among(`(.*\\.)?(${key})`, module))?.[1];
      const rank = own(config.rank_pattern) ?? config.r;
      const alpha = own(config.alpha_pattern) ?? config.lora_alpha;
      return { module, rank, scale: alpha / (config.use_rslora ? Math.sqrt(rank) : rank) };
    });
  if (targets.length > 0) return targets;
  throw new InputError(
    `The adapter's target modules ${show(config.target_modules)} match nothing in this model. ` +
      "Give a list such as ['q_proj', 'v_proj'], or 'all-linear'.",
  );
}
