/** Every config key, with its range and default. docs/config.md says what each means. */

import { z } from 'zod';
import type { EnvFactory } from '../types/env';
import { rule } from './validate';

const count = (most: number) => z.int().min(1).max(most);
const fraction = z.number().min(0).max(1);
const positive = z.number().positive();
const nonNegative = z.number().min(0);
const name = z.string().min(1);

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

export const loraKeys = {
  type: z.literal('lora').default('lora'),
  rank: count(4096).optional(),
  alpha: positive.optional(),
  parts: z
    .array(z.enum(['decoder', 'connector', 'tower']))
    .min(1)
    .optional(),
  targetModules: z
    .union([name, z.array(name).min(1)], 'must be a pattern or a list of names')
    .optional(),
};

export const gaeKeys = {
  gamma: fraction.default(0.99),
  lambda: fraction.default(0.95),
  preset: z.enum(['stepDiscount', 'flat', 'bootstrapOnly']).default('stepDiscount'),
  tokenGamma: fraction.optional(),
  tokenLambda: fraction.optional(),
  biLevel: z.boolean().default(false),
};

const ppo = z
  .strictObject({
    name: z.literal('ppo').default('ppo'),
    mode: z.enum(['intraMacro', 'macroAction', 'naiveToken']).default('intraMacro'),
    lengthNormalized: z.boolean().default(false),
    rolloutSteps: count(100_000).default(4),
    epochs: count(1000).default(4),
    minibatchSize: count(2 ** 24).default(32),
    ...gaeKeys,
    normalizeAdvantages: z.boolean().default(true),
    clipLow: positive.default(0.2),
    clipHigh: positive.default(0.2),
    clipValue: positive.optional(),
    vfCoef: nonNegative.default(0.5),
    entCoef: nonNegative.default(0),
    targetKl: positive.optional(),
    thoughtWeight: nonNegative.default(1),
    detachValue: z.boolean().default(true),
    recomputeOldLogProbs: z.boolean().optional(),
  })
  .refine(
    ({ mode, lengthNormalized }) => mode === 'macroAction' || !lengthNormalized,
    rule('applies only to mode macroAction', 'lengthNormalized'),
  )
  .refine(
    (ppo) =>
      ppo.mode === 'intraMacro' ||
      (ppo.preset !== 'bootstrapOnly' &&
        !ppo.biLevel &&
        ppo.tokenGamma === undefined &&
        ppo.tokenLambda === undefined),
    rule('has one level of GAE: remove bootstrapOnly, biLevel, tokenGamma and tokenLambda', 'mode'),
  )
  // The macro mode sums any gap between sampler and trainer over a whole thought.
  .transform((ppo) => ({
    ...ppo,
    recomputeOldLogProbs: ppo.recomputeOldLogProbs ?? ppo.mode === 'macroAction',
  }));

const task = z.strictObject({
  env: z.custom<string | EnvFactory>(
    (env) => typeof env === 'function' || (typeof env === 'string' && env !== ''),
    'must be a built-in name, a file, a class or a function',
  ),
  options: z.record(z.string(), z.unknown()).default({}),
  maxSteps: count(2 ** 24).default(1000),
  fallback: z.strictObject({ action: z.json(), penalty: nonNegative.default(0) }).optional(),
});

const adapter = z
  .strictObject({ ...loraKeys, from: name.optional() })
  .refine(
    ({ from, rank, alpha, targetModules, parts }) =>
      !(from && (rank || alpha || targetModules || parts)),
    rule('brings its own rank, alpha, parts and targetModules: remove those keys', 'from'),
  );

const beta = z.number().min(0).lt(1);

const optimizer = z.strictObject({
  learningRate: nonNegative.default(1e-4),
  valueLearningRate: nonNegative.default(1e-3),
  betas: z.tuple([beta, beta]).default([0.9, 0.999]),
  eps: z.number().min(1e-30).default(1e-8),
  weightDecay: nonNegative.default(0),
  maxGradNorm: positive.default(0.5),
  valueMaxGradNorm: positive.default(0.5),
});

export const configSchema = z.strictObject({
  model: name,
  ...modelKeys,
  algorithm: ppo.prefault({}),
  task: task.optional(),
  sampling: z
    .strictObject(samplingKeys)
    .refine(...lengthsAgree)
    .prefault({}),
  adapter: adapter.prefault({}),
  optimizer: optimizer.prefault({}),
  evaluation: z
    .strictObject({
      tasks: z.int().min(0).max(1_000_000).default(32),
      samples: count(4096).default(1),
    })
    .prefault({}),
  tasksPerStep: count(65_536).default(16),
  steps: count(1e9).default(100),
  checkpointEvery: count(1e9).default(10),
  seed: seed.default(1),
  out: name.optional(),
});

/** The keys of a config file. A function or class may stand in for `task.env`. */
export type Config = z.input<typeof configSchema>;

/** A checked config, with defaults filled in and paths made absolute. */
export type Settings = z.output<typeof configSchema>;
