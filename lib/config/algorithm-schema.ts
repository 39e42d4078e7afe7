/** The keys under `algorithm`, for each family of methods. */

import { z } from 'zod';
import type { AdvantageFunction, Loss } from '../types/loss-and-advantage';
import { rule } from './validate';
import { count, fileOr, fraction, name, nonNegative, positive } from './values';

const epochs = count(1000).describe(
  'How many passes each training step makes over the episodes that it collected',
);
const minibatchSize = count(2 ** 24).describe(
  'How many turns one optimiser step learns from. If it has no value, all the turns of the training step are taken at once',
);
const klCoef = nonNegative.describe(
  'The weight of the [KL penalty](grpo.md#kl), which keeps the model close to the reference model. 0 turns it off',
);

const updateKeys = {
  clipLow: positive
    .default(0.2)
    .describe(
      "The lower bound of PPO's clipping. A token with a negative advantage gets no gradient once its probability is below 1 − `clipLow` times what it was when sampled. CISPO does not use it",
    ),
  clipHigh: positive
    .default(0.2)
    .describe(
      "The upper bound of PPO's clipping. A token with a positive advantage gets no gradient once its probability is above 1 + `clipHigh` times what it was when sampled. CISPO only caps the gradient's weight there",
    ),
  entCoef: nonNegative
    .default(0)
    .describe(
      "The weight of the entropy bonus, which keeps the model's replies varied so that it goes on exploring",
    ),
  klEstimator: z
    .enum(['k1', 'k2', 'k3', 'exact'])
    .default('k3')
    .describe(
      'How the [KL penalty](grpo.md#kl) is computed. `k1`, `k2` and `k3` estimate it from the sampled token, and `exact` sums over the whole vocabulary',
    ),
  klBiasCorrection: z
    .boolean()
    .default(false)
    .describe(
      'Multiplies the `k3` estimate of the KL by the ratio of new to old probability, which makes its gradient unbiased',
    ),
  reference: z
    .enum(['base', 'adapter'])
    .optional()
    .describe(
      'The reference model of the [KL penalty](grpo.md#kl). By default it is `base`, the model with no adapter. `adapter` is the model with the adapter of `adapter.from`',
    ),
  stopIfFlat: z
    .boolean()
    .optional()
    .describe(
      'Whether training stops early when its first steps have [nothing to learn from](defaults.md#when-there-is-nothing-to-learn), because the rewards never differ. By default it does',
    ),
  targetKl: positive
    .optional()
    .describe(
      "Skips the rest of a training step's minibatches once the KL from the policy that sampled them is above 1.5 times this. By default there is no limit",
    ),
  thoughtWeight: nonNegative
    .default(1)
    .describe(
      "The weight in the policy loss of each token that the model writes before an environment's action. The action's own token has weight 1",
    ),
  recomputeOldLogProbs: z
    .boolean()
    .optional()
    .describe(
      "Computes the old log-probs with one more forward pass, instead of taking them from the sampler. By default it is on only for PPO's `macroAction` mode and for `gspo`. With `importanceSampling` they always come from the trainer",
    ),
  importanceSampling: z
    .boolean()
    .optional()
    .describe(
      "Corrects the loss for [the gap between the sampler's log-probs and the trainer's](grpo.md#the-samplers-log-probs). By default it is on with a GPU or with `runAhead`. Otherwise there is no gap",
    ),
  importanceCap: z
    .number()
    .min(1)
    .optional()
    .describe('The largest weight that `importanceSampling` gives a token. By default 3'),
  runAhead: z
    .boolean()
    .optional()
    .describe(
      "Plays each step's episodes [one update ahead](running-ahead.md), so that the machine has work while slow tools or rewards are awaited. The loss is corrected for the lag",
    ),
  loss: fileOr<Loss | Loss['compute']>('a file or a loss')
    .optional()
    .describe(
      'A file with [your own loss](grpo.md#your-own-method), which replaces the whole built-in one',
    ),
};

/** The keys that say how the updates of a step treat replies that were sampled. */
export type OnPolicyKeys = Pick<
  z.output<z.ZodObject<typeof updateKeys>>,
  'targetKl' | 'recomputeOldLogProbs' | 'importanceSampling' | 'importanceCap' | 'runAhead'
>;

export const gaeKeys = {
  gamma: fraction
    .default(0.99)
    .describe(
      'The discount γ from one turn to the next. The lower it is, the less later rewards count',
    ),
  lambda: fraction
    .default(0.95)
    .describe(
      "GAE's λ from one turn to the next. Higher values rely more on the rewards that followed, and lower ones on the critic",
    ),
  preset: z
    .enum(['stepDiscount', 'flat', 'bootstrapOnly'])
    .default('stepDiscount')
    .describe(
      'How the tokens within a turn are [discounted](ppo.md#advantages). `stepDiscount` does not discount them, so thinking is free. `flat` applies `gamma` and `lambda` to every token. `bootstrapOnly` is `flat`, but carries no advantage from one turn to the one before',
    ),
  tokenGamma: fraction
    .optional()
    .describe(
      'The discount γ from one token to the next within a turn. Below 1 it acts as a length penalty. By default `preset` decides it',
    ),
  tokenLambda: fraction
    .optional()
    .describe("GAE's λ from one token to the next within a turn. By default `preset` decides it"),
  biLevel: z
    .boolean()
    .default(false)
    .describe(
      "VAGEN's bi-level GAE: the next turn's value and advantage are read at its last token, and not at its first",
    ),
};

export const ppo = z
  .strictObject({
    name: z
      .literal('ppo')
      .default('ppo')
      .describe(
        'Chooses [PPO](ppo.md), which learns a critic and gives each token its own advantage',
      ),
    mode: z
      .enum(['intraMacro', 'macroAction', 'naiveToken'])
      .default('intraMacro')
      .describe(
        'What [PPO treats as one action](ppo.md#three-modes). `intraMacro` gives each token its own advantage, in one forward pass for the turn. `macroAction` takes a whole turn as one action. `naiveToken` runs the model once for each token, and is a slow reference',
      ),
    lengthNormalized: z
      .boolean()
      .default(false)
      .describe(
        "For the mode `macroAction`: a turn's probability ratio is the geometric mean of its tokens' ratios, and not their product, so long turns are not clipped sooner",
      ),
    horizon: z
      .enum(['rollout', 'episode'])
      .optional()
      .describe(
        'With `rollout`, each environment takes `rolloutSteps` turns in a training step, and its episodes go on across updates. With `episode`, a training step plays whole episodes. By default `rollout`, unless the task has `data` or a `reward`',
      ),
    rolloutSteps: count(100_000)
      .default(4)
      .describe(
        'The turns that each environment takes in one training step, if `horizon` is `rollout`',
      ),
    epochs: epochs.default(4),
    minibatchSize: minibatchSize.default(32),
    ...gaeKeys,
    normalizeAdvantages: z
      .boolean()
      .default(true)
      .describe(
        'Shifts and scales the advantages of each minibatch to a mean of 0 and a standard deviation of 1',
      ),
    clipValue: positive
      .optional()
      .describe(
        "Value clipping: a token's value gets no gradient once it is this far from what it was when sampled. By default values are not clipped",
      ),
    vfCoef: nonNegative
      .default(0.5)
      .describe("The weight of the critic's value loss, beside the policy loss"),
    klCoef: klCoef.default(0),
    detachValue: z
      .boolean()
      .default(true)
      .describe(
        'If true, the value loss trains only the value head. If false, it trains the adapter too',
      ),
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
    .enum(['grpo', 'mean', 'rloo', 'clippedMean', 'maxRl', 'passAtK', 'passAtKAnalytic'])
    .default('grpo')
    .describe(
      "How the returns of a group become [advantages](grpo.md#advantages). `grpo` subtracts the group's mean and divides by its standard deviation, and `mean` only subtracts the mean",
    ),
  k: count(65_536)
    .optional()
    .describe(
      'For the Pass@k estimators: training raises the best of this many samples. By default `groupSize`',
    ),
  scaleByStd: z
    .boolean()
    .default(true)
    .describe(
      "For the Pass@k estimators: whether advantages are divided by the group's standard deviation",
    ),
  advantageClip: positive
    .default(0.2)
    .describe(
      "For the estimator `clippedMean`: the largest size of an advantage, in standard deviations of the group's returns",
    ),
};

export const gigpoKeys = {
  gamma: fraction
    .default(0.95)
    .describe(
      'The discount γ from one turn to the next, in the return that GiGPO compares between turns',
    ),
  normalization: z
    .enum(['mean', 'meanStd'])
    .default('mean')
    .describe(
      'How GiGPO turns a return into an advantage. `mean` subtracts the mean of those that it is compared with, and `meanStd` also divides by their standard deviation',
    ),
  episodeWeight: nonNegative
    .default(1)
    .describe(
      "The weight of GiGPO's episode advantage, which compares an episode's return with those of its group",
    ),
  stepWeight: nonNegative
    .default(1)
    .describe(
      "The weight of GiGPO's step advantage, which compares a turn with the others that started from the same state",
    ),
  anchors: z
    .enum(['exact', 'similarity'])
    .default('exact')
    .describe(
      "When two turns count as starting from the same state: if their [anchors](grpo.md#gigpo) are equal (`exact`), or if the anchors' texts are alike enough (`similarity`)",
    ),
  similarityThreshold: fraction
    .default(0.95)
    .describe(
      "For `anchors: similarity`: how alike two anchors must be to count as one state, by the ratio of Python's `difflib`",
    ),
  episodeStats: z
    .enum(['episode', 'step'])
    .default('episode')
    .describe(
      "How a group's mean return is computed: `episode` counts each episode once, and `step` counts it once for each of its turns, as verl-agent does",
    ),
  invalidActionPenalty: nonNegative
    .default(0)
    .describe(
      "How much is subtracted from the returns of a turn that named no action or misused a tool. The episode's other turns are not affected",
    ),
};

const groupKeys = {
  groupSize: z
    .int()
    .min(2)
    .max(4096)
    .default(8)
    .describe(
      'How many episodes are sampled for each prompt or start. They form a group, and are compared with each other',
    ),
  epochs: epochs.default(1),
  minibatchSize: minibatchSize.optional(),
  aggregation: z
    .enum(['tokenMean', 'sequenceMean', 'constant'])
    .default('tokenMean')
    .describe(
      "How the tokens' losses are [averaged](grpo.md#loss). `tokenMean` weighs every token alike, and `sequenceMean` every reply. `constant` divides by the number of replies times `sampling.maxNewTokens`, as Dr. GRPO does",
    ),
  ratio: z
    .enum(['token', 'sequence'])
    .default('token')
    .describe(
      'Whether the ratio of new to old probability is taken for each `token`, or once for each reply (`sequence`), as in GSPO',
    ),
  surrogate: z
    .enum(['ppo', 'cispo'])
    .optional()
    .describe(
      "The [policy term](grpo.md#loss) of the loss. By default `ppo`, which gives a clipped token no gradient. `cispo` only caps the weight of each token's gradient at 1 + `clipHigh`",
    ),
  dualClip: z
    .number()
    .gt(1)
    .optional()
    .describe(
      'Dual-clip PPO: a token with a negative advantage gets no gradient once its probability ratio is above this. By default there is no such bound',
    ),
  klCoef: klCoef.default(0.001),
  resampleRounds: z
    .int()
    .min(0)
    .max(100)
    .default(0)
    .describe(
      "DAPO's dynamic sampling: how many times in a step the groups whose returns are all equal are replaced by groups for fresh prompts. Those of the last round are kept",
    ),
  retireAfter: count(1000)
    .optional()
    .describe(
      '[Stops drawing a prompt](grpo.md#prompts-that-teach-nothing) once this many of its groups in a row had equal returns, as when the model always or never gets it right',
    ),
  maskTruncated: z
    .boolean()
    .default(false)
    .describe(
      "If true, a reply that `sampling.maxNewTokens` cut off is not trained on. It still counts in its group's mean",
    ),
  ...updateKeys,
};

const suitsSurrogate: [
  (keys: { surrogate?: string; ratio: string; dualClip?: number }) => boolean,
  z.core.$ZodCustomParams,
] = [
  ({ surrogate, ratio, dualClip }) => surrogate !== 'cispo' || (ratio === 'token' && !dualClip),
  rule('can be cispo only with ratio token and no dualClip', 'surrogate'),
];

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
  cispo: { surrogate: 'cispo', clipHigh: 4, klCoef: 0 },
} as const;

type Variant = keyof typeof GRPO_VARIANTS;

export const grpo = z
  .strictObject({
    name: z
      .enum(Object.keys(GRPO_VARIANTS) as Variant[])
      .default('grpo')
      .describe(
        'Chooses [GRPO](grpo.md), which compares several replies to one prompt and needs no critic. The other names are GRPO with [other defaults](grpo.md#loss)',
      ),
    ...groupKeys,
    ...estimatorKeys,
    skipAbove: z
      .number()
      .optional()
      .describe(
        'A group whose mean return is above this gets advantages of 0, so that training goes to harder prompts. With `klCoef: 0`, such a group takes no time to train on',
      ),
    advantage: fileOr<AdvantageFunction>('a file or a function')
      .optional()
      .describe(
        'A file with [your own advantage function](grpo.md#your-own-method), which replaces `estimator`',
      ),
  })
  .refine(
    ({ k, estimator }) => k === undefined || estimator.startsWith('passAtK'),
    rule('applies only to the estimators passAtK and passAtKAnalytic', 'k'),
  )
  .refine(({ k = 0, groupSize }) => k <= groupSize, rule('must not be more than groupSize', 'k'))
  .refine(...suitsSurrogate);

export const gigpo = z
  .strictObject({
    name: z
      .literal('gigpo')
      .describe(
        'Chooses [GiGPO](grpo.md#gigpo), which is GRPO for episodes of many turns. It also compares the turns that start from the same state',
      ),
    ...groupKeys,
    ...gigpoKeys,
  })
  .refine(...suitsSurrogate);

export const sft = z.strictObject({
  name: z
    .literal('sft')
    .describe(
      'Chooses [supervised fine-tuning](cold-start.md) on the replies in `task.data`, or on the [demonstrations](cold-start.md#from-an-environment) of `task.env`',
    ),
  epochs: epochs
    .optional()
    .describe(
      'How many passes to make over the training rows. By default it is [chosen](defaults.md) from the number of rows',
    ),
  loss: updateKeys.loss,
});

export const dpo = z.strictObject({
  name: z
    .literal('dpo')
    .describe(
      'Chooses [DPO](dpo.md), which learns from rows that have a `chosen` and a `rejected` reply',
    ),
  beta: positive
    .default(0.1)
    .describe(
      "DPO's β. The higher it is, the closer the model stays to the reference model. Try 0.01 to 0.5",
    ),
  lossType: z
    .enum(['sigmoid', 'ipo'])
    .default('sigmoid')
    .describe(
      "The [loss of a pair](dpo.md#the-loss). `sigmoid` is DPO's own, which always widens the chosen reply's lead. `ipo` aims at a lead of 1 / (2 × `beta`) for each token, and no more",
    ),
  epochs: epochs.default(1).describe('How many passes to make over the training pairs'),
  reference: z
    .enum(['base', 'adapter'])
    .optional()
    .describe(
      'The reference model: `base` is the model with no adapter, and `adapter` the model with the adapter of `adapter.from`. By default it is the one that training begins with',
    ),
});

export const distill = z.strictObject({
  name: z
    .literal('distill')
    .describe(
      "Chooses [on-policy distillation](distillation.md), in which a teacher model grades each token of the model's own replies",
    ),
  teacher: name.describe(
    "The teacher: a Hugging Face id or a folder. It must have the model's vocabulary, as a larger model of the same family does",
  ),
  rewardWeight: nonNegative
    .default(1)
    .describe(
      "If the task has a reward or an environment: the weight of [GRPO's advantage, which is added](distillation.md#with-a-reward) to the teacher's. With 0 the reward is used only to evaluate",
    ),
  groupSize: count(4096)
    .default(4)
    .describe(
      'How many replies are sampled for each prompt. To learn from a reward as well, it must be at least 2',
    ),
  epochs: groupKeys.epochs,
  minibatchSize: groupKeys.minibatchSize,
  clipLow: updateKeys.clipLow,
  clipHigh: updateKeys.clipHigh,
  importanceSampling: updateKeys.importanceSampling,
  importanceCap: updateKeys.importanceCap,
  runAhead: updateKeys.runAhead,
});

/** So that code which reads one of `Other`'s keys from any config type-checks. */
export type OrKeysOf<Keys, Other> = Keys extends object
  ? Keys & { [Key in Exclude<keyof Other, keyof Keys>]?: undefined }
  : never;

export type SftSettings = OrKeysOf<z.output<typeof sft>, z.output<typeof gigpo>>;
export type DpoSettings = OrKeysOf<z.output<typeof dpo>, z.output<typeof gigpo>>;
export type DistillSettings = OrKeysOf<z.output<typeof distill>, z.output<typeof gigpo>>;
export type PpoSettings = z.output<typeof ppo>;
export type GrpoSettings = z.output<typeof grpo>;
export type GigpoSettings = z.output<typeof gigpo>;
export type GroupSettings = GrpoSettings | GigpoSettings;

export type AlgorithmSettings =
  PpoSettings | GroupSettings | SftSettings | DpoSettings | DistillSettings;

const variants = Object.fromEntries(Object.keys(GRPO_VARIANTS).map((name) => [name, grpo]));

/** By `algorithm.name`. */
const SCHEMAS = { ppo, ...(variants as Record<Variant, typeof grpo>), gigpo, sft, dpo, distill };

export type AlgorithmName = keyof typeof SCHEMAS;

export const ALGORITHMS = Object.keys(SCHEMAS) as AlgorithmName[];

export const algorithmSchema = (name: AlgorithmName): (typeof SCHEMAS)[AlgorithmName] =>
  SCHEMAS[name];

/** An unknown name has none. */
export function algorithmKeys(name: unknown): string[] {
  const known = ALGORITHMS.find((each) => each === name);
  if (!known) return [];
  const schema = algorithmSchema(known);
  return Object.keys(('in' in schema ? schema.in : schema).shape);
}

/** Whether the data has the replies to learn from, so that training samples none. */
export const learnsGivenReplies = ({ name }: AlgorithmSettings): boolean =>
  name === 'sft' || name === 'dpo';

/** Whether the replies to learn from are those of the environment's own expert. */
export const followsExpert = ({ name }: AlgorithmSettings, task?: { env?: unknown }): boolean =>
  name === 'sft' && task?.env !== undefined;

/** Whether episodes go on across updates. All other methods, and PPO otherwise, take whole episodes. */
export function playsAcrossUpdates(
  algorithm: AlgorithmSettings,
  task?: { data?: unknown; reward?: unknown; agent?: unknown },
): boolean {
  if (algorithm.name !== 'ppo') return false;
  return algorithm.horizon
    ? algorithm.horizon === 'rollout'
    : !task?.data && !task?.reward && !task?.agent;
}
