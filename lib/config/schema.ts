/** Every config key. The reference in docs/config.md and the editors' tooltips are made from these. */

import { z } from 'zod';
import { pick } from '../support/pick';
import { isRecord } from '../support/plain';
import {
  type AlgorithmName,
  type AlgorithmSettings,
  algorithmSchema,
  followsExpert,
  learnsGivenReplies,
  playsAcrossUpdates,
} from './algorithm-schema';
import { chat } from './chat-schema';
import type { ConfigKeys } from './config-keys';
import { evaluation, type TaskCounts } from './evaluation-schema';
import { builtInTask } from './task-plug-ins';
import { scoring, task } from './task-schema';
import { rule } from './validate';
import { bytes, count, fraction, name, nonNegative, positive } from './values';

export const seed = z.int().min(0);

const images = z.strictObject({
  tiling: z
    .boolean()
    .optional()
    .describe(
      'For SmolVLM and Idefics3: whether an image is cut into tiles. `false` makes it a single tile, which takes far fewer tokens',
    ),
  longestEdge: count(4096)
    .optional()
    .describe(
      "For SmolVLM and Idefics3: the length in pixels to which an image's longer side is scaled before it is cut into tiles",
    ),
  minPixels: count(2 ** 26)
    .optional()
    .describe('For the Qwen vision models: an image with fewer pixels than this is scaled up'),
  maxPixels: count(2 ** 26)
    .optional()
    .describe('For the Qwen vision models: an image with more pixels than this is scaled down'),
});

export type ImageOptions = z.output<typeof images>;

export const modelKeys = {
  chat: chat
    .optional()
    .describe("How messages become a prompt, if not by the model's own [chat template](chat.md)"),
  images: images
    .optional()
    .describe(
      "How [images are resized](vision.md#what-an-image-costs) for a vision model. By default its processor's settings apply",
    ),
  revision: name
    .optional()
    .describe('The branch, tag or commit of the model on the Hugging Face hub. By default `main`'),
  dtype: z
    .enum(['auto', 'float32', 'bfloat16', 'bf16'])
    .default('auto')
    .transform((dtype) => (dtype === 'bf16' ? 'bfloat16' : dtype))
    .describe(
      "The number format of the model's weights. `auto` chooses bfloat16 where the hardware supports it, and otherwise float32",
    ),
  device: z
    .enum(['auto', 'cpu', 'cuda'])
    .default('auto')
    .describe('Where the model runs. `auto` chooses a GPU if there is one, and otherwise the CPU'),
  quantization: z
    .enum(['int8', 'nf4'])
    .optional()
    .describe(
      "[Quantises](models.md#quantised-bases) the model's frozen linear layers to 8 or 4 bits as they load, to save memory. By default they are not quantised",
    ),
};

export const samplingKeys = {
  maxNewTokens: count(2 ** 24)
    .default(64)
    .describe(
      "The most tokens in one reply. An environment's action counts as one, so 9 leaves room for 8 tokens of reasoning before it",
    ),
  minNewTokens: z
    .int()
    .min(0)
    .default(0)
    .describe(
      'The fewest tokens that the model must write before it may end its reply or choose an action',
    ),
  temperature: nonNegative
    .max(1000)
    .refine((value) => value === 0 || value >= 1e-6, 'must be 0 or at least 1e-6')
    .default(1)
    .describe(
      'The sampling temperature: higher values give more varied replies. Training computes its log-probs at the same temperature. 0 is greedy decoding, and is allowed only for evaluation',
    ),
  topP: z
    .number()
    .min(1e-9)
    .max(1)
    .default(1)
    .describe(
      'Nucleus sampling: only the likeliest tokens whose probabilities add up to this are sampled. 1 turns it off. It does not change the log-probs that are trained on',
    ),
  topK: z
    .int()
    .min(0)
    .default(0)
    .describe(
      'Only this many of the likeliest tokens are sampled. 0 turns it off. It does not change the log-probs that are trained on',
    ),
  stop: z
    .array(name)
    .max(256)
    .default([])
    .describe(
      'Strings that end a reply, and are kept as part of it. They cannot be used with an environment that has `actions`',
    ),
  forceAction: z
    .boolean()
    .default(true)
    .describe(
      'For an environment with `actions`: forces the model to choose one at the last token that `maxNewTokens` allows. If false, a reply without an action plays `task.fallback`',
    ),
};

export const lengthsAgree: [
  (sampling: { minNewTokens: number; maxNewTokens: number }) => boolean,
  z.core.$ZodCustomParams,
] = [
  ({ minNewTokens, maxNewTokens }) => minNewTokens <= maxNewTokens,
  rule('must not be more than maxNewTokens', 'minNewTokens'),
];

export const jsonSchema = z.custom<object>(isRecord, 'must be a JSON schema');

/** A stop string could cut the JSON short, and a least length could forbid its end. */
export const goesWithSchema: [
  (sampling: { schema?: unknown; form?: unknown; stop: string[]; minNewTokens: number }) => boolean,
  z.core.$ZodCustomParams,
] = [
  ({ schema, form, stop, minNewTokens }) => !(schema ?? form) || stop.length + minNewTokens === 0,
  rule('cannot be used with stop or minNewTokens', 'schema'),
];

export const adapterKeys = {
  type: z
    .enum(['lora', 'oft'])
    .default('lora')
    .describe(
      "The kind of adapter: LoRA (low-rank adaptation) or OFT (orthogonal fine-tuning). Both are saved in PEFT's format",
    ),
  rank: count(4096)
    .optional()
    .describe(
      "The rank of LoRA's matrices. A higher rank can learn more, and takes more memory. By default 16",
    ),
  alpha: positive
    .optional()
    .describe(
      "LoRA's scale: its update is multiplied by `alpha` / `rank`. By default twice the rank",
    ),
  blockSize: z
    .int()
    .min(2)
    .max(4096)
    .optional()
    .describe(
      "The size of OFT's orthogonal blocks, by default 32. If it does not divide a layer's input size, the nearest divisor is used",
    ),
  parts: z
    .array(z.enum(['decoder', 'connector', 'tower']))
    .min(1)
    .optional()
    .describe(
      'Which parts of a vision model are trained: the language `decoder`, the vision `tower`, or the `connector` between them. By default only the decoder',
    ),
  targetModules: z
    .union([name, z.array(name).min(1)], 'must be a pattern or a list of names')
    .optional()
    .describe(
      'The linear layers that get an adapter: a list of names such as `[q_proj, v_proj]`, or a regular expression for whole module paths. By default `all-linear`',
    ),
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
  .strictObject({
    ...adapterKeys,
    from: name
      .optional()
      .describe(
        'The folder of a trained adapter to start from. It brings its own rank and target modules, and the optimiser starts afresh',
      ),
  })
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
  type: z
    .enum(['adamw', 'adamw8bit'])
    .default('adamw')
    .describe(
      "The optimiser. `adamw8bit` saves memory by keeping each of Adam's moments in one byte, with bitsandbytes' codes. Its blocks of 256 run over the whole adapter, and under 4,096 parameters stay float32",
    ),
  learningRate: nonNegative
    .optional()
    .describe(
      "The adapter's peak learning rate. Try 1e-4 to 1e-3; smaller models need more. By default it is [chosen](defaults.md) from the method and the model's size",
    ),
  valueLearningRate: nonNegative
    .default(1e-3)
    .describe("The peak learning rate of the value head, which is PPO's critic"),
  schedule: z
    .enum(['constant', 'linear', 'cosine', 'cooldown'])
    .optional()
    .describe(
      'How the learning rates change after the warm-up. `linear` and `cosine` fall to 0, as in transformers, and `cooldown` does so in the last fifth of the steps. By default it is `constant` if you set `learningRate`, and otherwise [chosen](defaults.md)',
    ),
  warmup: fraction
    .optional()
    .describe(
      'The share of the steps over which the learning rates rise from 0. By default 0, unless the schedule is [chosen](defaults.md)',
    ),
  betas: z
    .tuple([beta, beta])
    .default([0.9, 0.999])
    .describe(
      "Adam's β1 and β2: the decay of its running means of the gradient and of the squared gradient",
    ),
  eps: z
    .number()
    .min(1e-30)
    .default(1e-8)
    .describe("Adam's ε, which is added to the denominator of each update to keep it finite"),
  weightDecay: nonNegative
    .default(0)
    .describe("AdamW's decoupled weight decay, which pulls the trained weights towards 0"),
  maxGradNorm: positive
    .default(0.5)
    .describe(
      "Gradient clipping: if the norm of the adapter's gradient is above this, the gradient is scaled down to it",
    ),
  valueMaxGradNorm: positive
    .default(0.5)
    .describe(
      "Gradient clipping for PPO's value head: the largest norm that its gradient may have",
    ),
});

export const sections = z.strictObject({
  model: name.describe(
    'The [model](models.md) to train: a Hugging Face id such as `HuggingFaceTB/SmolLM2-135M-Instruct`, or a folder',
  ),
  ...modelKeys,
  task: task
    .optional()
    .describe(
      'What the model is trained to do: its prompts or its environment, and how it is scored',
    ),
  scoring: scoring
    .prefault({})
    .describe('How [rewards](rewards.md) are run, and what happens when one fails'),
  sampling: z
    .strictObject({
      ...samplingKeys,
      schema: z
        .custom<string | object>(
          (given) => (typeof given === 'string' ? given !== '' : isRecord(given)),
          'must be a file or a JSON schema',
        )
        .optional()
        .describe(
          'A [JSON schema](schemas.md) that every reply must fit, or a JSON file that holds one. Tokens that would break it are masked, in sampling and in training',
        ),
    })
    .refine(...lengthsAgree)
    .refine(...goesWithSchema)
    .prefault({})
    .describe("How the model's replies are generated, in training and in evaluation"),
  adapter: adapter
    .prefault({})
    .describe("The small set of weights that is trained, while the model's own stay frozen"),
  optimizer: optimizer
    .prefault({})
    .describe('The settings of AdamW, such as the learning rate and its schedule'),
  evaluation: evaluation
    .prefault({})
    .describe('When the model is [evaluated](evaluation.md), and on which prompts'),
  memoryBudget: bytes
    .optional()
    .describe(
      "The most memory that each process plans to use, such as `12GB`: see [memory](memory.md#one-budget). By default 80% of the host's, or 90% of what a GPU has free",
    ),
  tasksPerStep: count(65_536)
    .default(16)
    .describe(
      'The batch size: how many prompts, or starts of an environment, one training step uses, over all processes. A group method plays each of them `algorithm.groupSize` times',
    ),
  steps: count(1e9)
    .optional()
    .describe(
      'How many training steps to take. Each step collects a batch and learns from it. By default 100 or, for a method that learns from a data set alone, as many as `algorithm.epochs` takes',
    ),
  checkpointEvery: count(1e9)
    .default(10)
    .describe(
      'How many training steps pass between [checkpoints](run-folder.md#checkpoints), from which a run can resume',
    ),
  keepCheckpoints: count(1e9)
    .default(2)
    .describe('How many of the newest checkpoints are kept. The best one is kept as well'),
  seed: seed
    .default(1)
    .describe(
      "The random seed. It decides the adapter's initial weights, the environments' starts, the sampling and the shuffling",
    ),
  out: name
    .optional()
    .describe(
      'The [run folder](run-folder.md), where the adapter, the logs and the checkpoints are written. By default `runs/<date and time>`. The flag `--out` takes precedence',
    ),
});

type Checked = z.output<typeof sections> & { algorithm: AlgorithmSettings };

/** The keys of a config file. What a file would export may stand in for its name. */
export type Config = ConfigKeys & {
  /** Trains in several stages, by name and in order. Each stage's keys are laid over the common ones. */
  stages?: Record<string, Partial<ConfigKeys>>;
  /** Trains once for each of these seeds, and reports the mean and standard deviation over the runs. */
  seeds?: readonly number[];
  /** Trains once for each combination of these values, by dotted key, and names the best run. */
  sweep?: Record<string, readonly unknown[]>;
  /** Where else the metrics are sent: `mlflow` is the address of an MLflow server. */
  tracking?: { mlflow?: string };
};

const USUAL_STEPS = 100;

/** What `train` chooses for a config that leaves it out, once it knows the model and the data. */
export type Hyperparameters = Required<
  Pick<Checked['optimizer'], 'learningRate' | 'schedule' | 'warmup'>
> & {
  /** Only for sft. */
  epochs: number;
};

/** A `Trainer` keeps these, as it cannot know for how long its caller will go on. */
const FIXED: Hyperparameters = { learningRate: 1e-4, schedule: 'constant', warmup: 0, epochs: 1 };

/** A checked config, with defaults filled in and paths made absolute. */
export type Settings = Omit<Checked, 'algorithm' | 'sampling'> & {
  /** A schema's file has been read. */
  sampling: Omit<Checked['sampling'], 'schema'> & { schema?: object };
  algorithm: AlgorithmSettings & Pick<Hyperparameters, 'epochs'>;
  optimizer: Omit<Hyperparameters, 'epochs'>;
  evaluation: TaskCounts;
  scoring: { onInvalid: 'drop' | 'zero' | 'throw' };
  /** The hyperparameters that the config left out, and that have not been chosen yet. */
  unset?: (keyof Hyperparameters)[];
};

/** The defaults that depend on the task. */
function withDefaults(settings: Checked): Settings {
  const { task, scoring, evaluation, algorithm, adapter } = settings;
  const { data, tasks = data ? 1_000_000 : 32, samples = task?.data ? 4 : 1 } = evaluation;
  const holdOut = evaluation.holdOut ?? (task?.data && (data || tasks === 0 ? 0 : 0.1));
  const ofTask = task?.reward?.map(({ use }) => builtInTask(use)?.onInvalid).find(Boolean);
  const onInvalid =
    scoring.onInvalid ?? (playsAcrossUpdates(algorithm, task) ? 'throw' : (ofTask ?? 'drop'));
  const isEndless = followsExpert(algorithm, task);
  const given = { ...settings.optimizer, epochs: isEndless ? 1 : algorithm.epochs };
  const unset = (Object.keys(FIXED) as (keyof Hyperparameters)[]).filter(
    (key) => given[key] === undefined,
  );
  const { epochs, ...optimizer } = { ...given, ...pick(FIXED, unset) } as typeof given &
    Hyperparameters;
  return {
    ...settings,
    sampling: settings.sampling as Settings['sampling'],
    algorithm:
      algorithm.name === 'dpo'
        ? { ...algorithm, reference: algorithm.reference ?? (adapter.from ? 'adapter' : 'base') }
        : { ...algorithm, epochs },
    optimizer,
    unset,
    steps:
      settings.steps ??
      (learnsGivenReplies(algorithm) && task && !isEndless ? undefined : USUAL_STEPS),
    scoring: { ...scoring, onInvalid },
    evaluation: {
      ...evaluation,
      tasks,
      samples,
      ...(task?.data && !data && evaluation.tasks === undefined && { allHeldOut: true }),
      ...(task?.data ? { holdOut: holdOut as number } : {}),
    },
  };
}

/** Which keys `algorithm` may have depends on its name. */
export function configSchema(algorithm: AlgorithmName): z.ZodType<Settings> {
  return sections
    .extend({ algorithm: algorithmSchema(algorithm) })
    .refine(
      ({ task, evaluation }) => task?.data || !(evaluation.data || evaluation.holdOut),
      rule('can have data or holdOut only if the task has data', 'evaluation'),
    )
    .refine(
      ({ task, algorithm }) =>
        !task?.data ||
        task.env ||
        task.reward ||
        task.agent ||
        learnsGivenReplies(algorithm) ||
        algorithm.name === 'distill',
      rule('is missing', 'task', 'reward'),
    )
    .refine(
      ({ task, algorithm }) => algorithm.name !== 'dpo' || !task?.env,
      rule('cannot be learnt by dpo, which needs data with replies', 'task', 'env'),
    )
    .refine(
      ({ task, algorithm }) => !followsExpert(algorithm, task) || !task?.data,
      rule(
        'cannot stand beside task.data for sft, which learns from one or the other',
        'task',
        'env',
      ),
    )
    .refine(
      ({ task, algorithm }) => !followsExpert(algorithm, task) || (algorithm.epochs ?? 1) === 1,
      rule(
        'counts passes over data, and an environment has no end. Set steps',
        'algorithm',
        'epochs',
      ),
    )
    .refine(
      ({ task, algorithm }) =>
        algorithm.name !== 'distill' ||
        algorithm.groupSize > 1 ||
        algorithm.rewardWeight === 0 ||
        !(task?.reward || task?.env || task?.agent),
      rule(
        'must be at least 2 to learn from a reward, unless rewardWeight is 0',
        'algorithm',
        'groupSize',
      ),
    )
    .refine(
      ({ algorithm }) =>
        !('klEstimator' in algorithm && algorithm.klBiasCorrection) ||
        algorithm.klEstimator === 'k3',
      rule('applies only to the klEstimator k3', 'algorithm', 'klBiasCorrection'),
    )
    .refine(
      ({ algorithm }) =>
        !('importanceCap' in algorithm && algorithm.importanceCap) ||
        algorithm.importanceSampling !== false,
      rule('has no effect while importanceSampling is false', 'algorithm', 'importanceCap'),
    )
    .refine(
      ({ algorithm, adapter }) =>
        !('reference' in algorithm && algorithm.reference === 'adapter') || adapter.from,
      rule('can be adapter only with adapter.from', 'algorithm', 'reference'),
    )
    .refine(
      ({ algorithm, task }) => !(task?.data || task?.agent) || !playsAcrossUpdates(algorithm, task),
      rule('can be rollout only for an environment without task.data', 'algorithm', 'horizon'),
    )
    .refine(
      ({ algorithm, task }) => !('retireAfter' in algorithm && algorithm.retireAfter) || task?.data,
      rule('retires rows of data, so it needs task.data', 'algorithm', 'retireAfter'),
    )
    .refine(
      ({ algorithm, task, scoring }) =>
        !playsAcrossUpdates(algorithm, task) || (scoring.onInvalid ?? 'throw') === 'throw',
      rule(
        'must be throw for PPO on an environment alone, or with algorithm.horizon rollout, which trains on episodes before they end',
        'scoring',
        'onInvalid',
      ),
    )
    .refine(
      ({ sampling, task }) => !(sampling.schema && task?.tools),
      rule('would leave the model no way to call task.tools', 'sampling', 'schema'),
    )
    .refine(
      ({ algorithm }) =>
        !('runAhead' in algorithm && algorithm.runAhead) || algorithm.importanceSampling !== false,
      rule('needs importanceSampling, which corrects for the lag', 'algorithm', 'runAhead'),
    )
    .refine(
      ({ algorithm, task }) =>
        !('runAhead' in algorithm && algorithm.runAhead) || !playsAcrossUpdates(algorithm, task),
      rule('needs whole episodes: set algorithm.horizon to episode', 'algorithm', 'runAhead'),
    )
    .transform(withDefaults);
}
