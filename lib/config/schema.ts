/** Every config key, with its range and default. docs/config.md says what each means. */

import { z } from 'zod';
import {
  type AlgorithmSettings,
  algorithmSchema,
  type OrKeysOf,
  type PpoSettings,
  type ppo,
} from './algorithm-schema';
import { data, isMachineTask, scoring, task } from './task-schema';
import { rule } from './validate';
import { bytes, count, fraction, name, nonNegative, positive } from './values';

export const seed = z.int().min(0);

const images = z.strictObject({
  tiling: z.boolean().optional(),
  longestEdge: count(4096).optional(),
  minPixels: count(2 ** 26).optional(),
  maxPixels: count(2 ** 26).optional(),
});

export type ImageOptions = z.output<typeof images>;

export const modelKeys = {
  images: images.optional(),
  revision: name.optional(),
  dtype: z
    .enum(['auto', 'float32', 'bfloat16', 'bf16'])
    .default('auto')
    .transform((dtype) => (dtype === 'bf16' ? 'bfloat16' : dtype)),
  device: z.enum(['auto', 'cpu', 'cuda']).default('auto'),
  quantization: z.enum(['int8', 'nf4']).optional(),
};

export const samplingKeys = {
  maxNewTokens: count(2 ** 24).default(64),
  minNewTokens: z.int().min(0).default(0),
  temperature: nonNegative
    .max(1000)
    .refine((value) => value === 0 || value >= 1e-6, 'must be 0 or at least 1e-6')
    .default(1),
  topP: z.number().min(1e-9).max(1).default(1),
  topK: z.int().min(0).default(0),
  stop: z.array(name).max(256).default([]),
  forceAction: z.boolean().default(true),
};

export const lengthsAgree: [
  (sampling: { minNewTokens: number; maxNewTokens: number }) => boolean,
  z.core.$ZodCustomParams,
] = [
  ({ minNewTokens, maxNewTokens }) => minNewTokens <= maxNewTokens,
  rule('must not be more than maxNewTokens', 'minNewTokens'),
];

export const adapterKeys = {
  type: z.enum(['lora', 'oft']).default('lora'),
  rank: count(4096).optional(),
  alpha: positive.optional(),
  blockSize: z.int().min(2).max(4096).optional(),
  parts: z
    .array(z.enum(['decoder', 'connector', 'tower']))
    .min(1)
    .optional(),
  targetModules: z
    .union([name, z.array(name).min(1)], 'must be a pattern or a list of names')
    .optional(),
};

export const suitsType: [
  (adapter: { type: string; rank?: number; alpha?: number; blockSize?: number }) => boolean,
  z.core.$ZodCustomParams,
] = [
  ({ type, rank, alpha, blockSize }) => (type === 'oft' ? !rank && !alpha : !blockSize),
  rule(
    'does not suit the other keys: rank and alpha are for lora, and blockSize is for oft',
    'type',
  ),
];

const adapter = z
  .strictObject({ ...adapterKeys, from: name.optional() })
  .refine(...suitsType)
  .refine(
    ({ from, rank, alpha, blockSize, targetModules, parts }) =>
      !(from && (rank || alpha || blockSize || targetModules || parts)),
    rule(
      'brings its own rank, alpha, blockSize, parts and targetModules: remove those keys',
      'from',
    ),
  );

const beta = z.number().min(0).lt(1);

const optimizer = z.strictObject({
  type: z.enum(['adamw', 'adamw8bit']).default('adamw'),
  learningRate: nonNegative.default(1e-4),
  valueLearningRate: nonNegative.default(1e-3),
  schedule: z.enum(['constant', 'linear', 'cosine']).default('constant'),
  warmup: fraction.default(0),
  betas: z.tuple([beta, beta]).default([0.9, 0.999]),
  eps: z.number().min(1e-30).default(1e-8),
  weightDecay: nonNegative.default(0),
  maxGradNorm: positive.default(0.5),
  valueMaxGradNorm: positive.default(0.5),
});

const evaluation = z.strictObject({
  tasks: z.int().min(0).max(1_000_000).optional(),
  samples: count(4096).optional(),
  every: count(1e9).optional(),
  data: data.optional(),
  holdOut: z.number().min(0).max(0.9).optional(),
});

const sections = z.strictObject({
  model: name,
  ...modelKeys,
  task: task.optional(),
  scoring: scoring.prefault({}),
  sampling: z
    .strictObject(samplingKeys)
    .refine(...lengthsAgree)
    .prefault({}),
  adapter: adapter.prefault({}),
  optimizer: optimizer.prefault({}),
  evaluation: evaluation.prefault({}),
  memoryBudget: bytes.optional(),
  tasksPerStep: count(65_536).default(16),
  steps: count(1e9).optional(),
  checkpointEvery: count(1e9).default(10),
  keepCheckpoints: count(1e9).default(2),
  seed: seed.default(1),
  out: name.optional(),
});

type Checked = z.output<typeof sections> & { algorithm: AlgorithmSettings };

type Keys = z.input<typeof sections> & {
  algorithm?: OrKeysOf<z.input<ReturnType<typeof algorithmSchema>>, z.input<typeof ppo>>;
};

/** The keys of a config file. What a file would export may stand in for its name. */
export type Config = Keys & {
  /** By name, in order. Each one's keys are laid over the others. */
  stages?: Record<string, Partial<Keys>>;
  seeds?: readonly number[];
};

const USUAL_STEPS = 100;

/** A checked config, with defaults filled in and paths made absolute. */
export type Settings = Checked & {
  evaluation: { tasks: number; samples: number };
  scoring: { onInvalid: 'drop' | 'zero' | 'throw' };
};

/** PPO on an environment alone plays on across updates. All else plays whole episodes. */
export function playsOn(settings: Checked): settings is Checked & { algorithm: PpoSettings } {
  return settings.algorithm.name === 'ppo' && !settings.task?.data && !settings.task?.reward;
}

/** The defaults that depend on the task. */
function withDefaults(settings: Checked): Settings {
  const { task, scoring, evaluation, algorithm } = settings;
  const { data, tasks = data ? 1_000_000 : 32, samples = task?.data ? 4 : 1 } = evaluation;
  const holdOut = evaluation.holdOut ?? (task?.data && (data || tasks === 0 ? 0 : 0.1));
  const simulates = task?.reward?.some(({ use }) => isMachineTask(use));
  const onInvalid =
    scoring.onInvalid ?? (playsOn(settings) ? 'throw' : simulates ? 'zero' : 'drop');
  return {
    ...settings,
    steps: settings.steps ?? (algorithm.name === 'sft' && task ? undefined : USUAL_STEPS),
    scoring: { ...scoring, onInvalid },
    evaluation: {
      ...evaluation,
      tasks,
      samples,
      ...(task?.data ? { holdOut: holdOut as number } : {}),
    },
  };
}

/** Which keys `algorithm` may have depends on its name. */
export function configSchema(algorithm: unknown): z.ZodType<Settings> {
  return sections
    .extend({ algorithm: algorithmSchema(algorithm) })
    .refine(
      ({ task, evaluation }) => task?.data || !(evaluation.data || evaluation.holdOut),
      rule('can have data or holdOut only if the task has data', 'evaluation'),
    )
    .refine(
      ({ task, algorithm }) => !task?.data || task.env || task.reward || algorithm.name === 'sft',
      rule('is missing', 'task', 'reward'),
    )
    .refine(
      ({ task, algorithm }) => algorithm.name !== 'sft' || !task?.env,
      rule('cannot be learnt by sft, which needs data with replies', 'task', 'env'),
    )
    .refine(
      ({ algorithm }) =>
        algorithm.name === 'sft' || !algorithm.klBiasCorrection || algorithm.klEstimator === 'k3',
      rule('applies only to the klEstimator k3', 'algorithm', 'klBiasCorrection'),
    )
    .refine(
      (settings) => !playsOn(settings) || (settings.scoring.onInvalid ?? 'throw') === 'throw',
      rule(
        'must be throw for PPO on an environment alone, which trains on episodes before they end',
        'scoring',
        'onInvalid',
      ),
    )
    .transform(withDefaults);
}
