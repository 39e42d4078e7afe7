/** The keys under `algorithm`, for each family of methods. */

import { z } from 'zod';
import type { AdvantageFunction, Loss } from '../types/plug-ins';
import { rule } from './validate';
import { count, fileOr, fraction, nonNegative, positive } from './values';

const updateKeys = {
  entCoef: nonNegative.default(0),
  klEstimator: z.enum(['k1', 'k2', 'k3', 'exact']).default('k3'),
  klBiasCorrection: z.boolean().default(false),
  targetKl: positive.optional(),
  thoughtWeight: nonNegative.default(1),
  recomputeOldLogProbs: z.boolean().optional(),
  loss: fileOr<Loss | Loss['compute']>('a file or a loss').optional(),
};

export const gaeKeys = {
  gamma: fraction.default(0.99),
  lambda: fraction.default(0.95),
  preset: z.enum(['stepDiscount', 'flat', 'bootstrapOnly']).default('stepDiscount'),
  tokenGamma: fraction.optional(),
  tokenLambda: fraction.optional(),
  biLevel: z.boolean().default(false),
};

export const ppo = z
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
    klCoef: nonNegative.default(0),
    detachValue: z.boolean().default(true),
    ...updateKeys,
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

export const estimatorKeys = {
  estimator: z
    .enum(['grpo', 'mean', 'rloo', 'clippedMean', 'passAtK', 'passAtKAnalytic'])
    .default('grpo'),
  k: count(65_536).optional(),
  scaleByStd: z.boolean().default(true),
  advantageClip: positive.default(0.2),
};

export const gigpoKeys = {
  gamma: fraction.default(0.95),
  normalization: z.enum(['mean', 'meanStd']).default('mean'),
  episodeWeight: nonNegative.default(1),
  stepWeight: nonNegative.default(1),
  anchors: z.enum(['exact', 'similarity']).default('exact'),
  similarityThreshold: fraction.default(0.95),
  episodeStats: z.enum(['episode', 'step']).default('episode'),
  invalidActionPenalty: nonNegative.default(0),
};

const groupKeys = {
  groupSize: z.int().min(2).max(4096).default(8),
  epochs: count(1000).default(1),
  minibatchSize: count(2 ** 24).optional(),
  aggregation: z.enum(['tokenMean', 'sequenceMean', 'constant']).default('tokenMean'),
  ratio: z.enum(['token', 'sequence']).default('token'),
  clipLow: positive.default(0.2),
  clipHigh: positive.default(0.2),
  dualClip: z.number().gt(1).optional(),
  klCoef: nonNegative.default(0.001),
  resampleRounds: z.int().min(0).max(100).default(0),
  maskTruncated: z.boolean().default(false),
  ...updateKeys,
};

/** Each published variant of GRPO is a name for some of its keys' values. */
export const GRPO_VARIANTS = {
  grpo: {},
  drGrpo: { estimator: 'mean', aggregation: 'constant', klCoef: 0 },
  rloo: { estimator: 'rloo' },
  dapo: { clipHigh: 0.28, klCoef: 0, resampleRounds: 3 },
  gspo: {
    ratio: 'sequence',
    aggregation: 'sequenceMean',
    clipLow: 3e-4,
    clipHigh: 4e-4,
    recomputeOldLogProbs: true,
  },
} as const;

type Variant = keyof typeof GRPO_VARIANTS;

export const grpo = z
  .strictObject({
    name: z.enum(Object.keys(GRPO_VARIANTS) as Variant[]).default('grpo'),
    ...groupKeys,
    ...estimatorKeys,
    advantage: fileOr<AdvantageFunction>('a file or a function').optional(),
  })
  .refine(
    ({ k, estimator }) => k === undefined || estimator.startsWith('passAtK'),
    rule('applies only to the estimators passAtK and passAtKAnalytic', 'k'),
  )
  .refine(({ k = 0, groupSize }) => k <= groupSize, rule('must not be more than groupSize', 'k'));

export const gigpo = z.strictObject({ name: z.literal('gigpo'), ...groupKeys, ...gigpoKeys });

export const sft = z.strictObject({
  name: z.literal('sft'),
  /** Passes over the data. */
  epochs: count(1000).default(1),
  loss: updateKeys.loss,
});

/** So that code which reads one of `Other`'s keys from any config type-checks. */
export type OrKeysOf<Keys, Other> = Keys extends object
  ? Keys & { [Key in Exclude<keyof Other, keyof Keys>]?: undefined }
  : never;

export type SftSettings = OrKeysOf<z.output<typeof sft>, z.output<typeof gigpo>>;
export type PpoSettings = z.output<typeof ppo>;
export type GroupSettings = z.output<typeof grpo> | z.output<typeof gigpo>;

export type AlgorithmSettings = PpoSettings | GroupSettings | SftSettings;

export const comparesGroups = (algorithm: AlgorithmSettings): algorithm is GroupSettings =>
  algorithm.name !== 'ppo' && algorithm.name !== 'sft';

export const ALGORITHMS = ['ppo', ...Object.keys(GRPO_VARIANTS), 'gigpo', 'sft'];

export function algorithmSchema(
  name: unknown,
): typeof ppo | typeof grpo | typeof gigpo | typeof sft {
  return name === 'ppo' ? ppo : name === 'gigpo' ? gigpo : name === 'sft' ? sft : grpo;
}

export function algorithmKeys(name: unknown): string[] {
  const schema = algorithmSchema(name);
  return Object.keys(('in' in schema ? schema.in : schema).shape);
}
