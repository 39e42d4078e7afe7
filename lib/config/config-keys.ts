// Made by `npm run reference` from the config's schemas. Edit their descriptions, not this file.

import type { z } from 'zod';
import type { algorithmSchema, OrKeysOf } from './algorithm-schema';
import type { sections } from './schema';
import type { RewardSource, rewardEntry } from './task-schema';

type Method<Name, Each = z.input<ReturnType<typeof algorithmSchema>>> = Each extends { name?: infer Names }
  ? Name extends Names ? Each : never
  : never;

type Config = z.input<typeof sections>;
export type ConfigKeys = {
  /**
   * The model to train: a Hugging Face id such as `HuggingFaceTB/SmolLM2-135M-Instruct`, or a
   * folder.
   * @see docs/models.md
   */
  model: Config['model'];
  /**
   * How messages become a prompt, if not by the model's own chat template.
   * @see docs/chat.md
   */
  chat?: ChatKeys;
  /**
   * How images are resized for a vision model. By default its processor's settings apply.
   * @see docs/vision.md#what-an-image-costs
   */
  images?: ImagesKeys;
  /** The branch, tag or commit of the model on the Hugging Face hub. By default `main`. */
  revision?: Config['revision'];
  /**
   * The number format of the model's weights. `auto` chooses bfloat16 where the hardware supports
   * it, and otherwise float32.
   * @default "auto"
   */
  dtype?: Config['dtype'];
  /**
   * Where the model runs. `auto` chooses a GPU if there is one, and otherwise the CPU.
   * @default "auto"
   */
  device?: Config['device'];
  /**
   * Quantises the model's frozen linear layers to 8 or 4 bits as they load, to save memory. By
   * default they are not quantised.
   * @see docs/models.md#quantised-bases
   */
  quantization?: Config['quantization'];
  /** What the model is trained to do: its prompts or its environment, and how it is scored. */
  task?: TaskKeys;
  /**
   * How rewards are run, and what happens when one fails.
   * @see docs/rewards.md
   */
  scoring?: ScoringKeys;
  /** How the model's replies are generated, in training and in evaluation. */
  sampling?: SamplingKeys;
  /** The small set of weights that is trained, while the model's own stay frozen. */
  adapter?: AdapterKeys;
  /** The settings of AdamW, such as the learning rate and its schedule. */
  optimizer?: OptimizerKeys;
  /**
   * When the model is evaluated, and on which prompts.
   * @see docs/evaluation.md
   */
  evaluation?: EvaluationKeys;
  /**
   * The most memory that each process plans to use, such as `12GB`: see memory. By default 80% of
   * the host's, or 90% of what a GPU has free.
   * @see docs/memory.md#one-budget
   */
  memoryBudget?: Config['memoryBudget'];
  /**
   * The batch size: how many prompts, or starts of an environment, one training step uses, over
   * all processes. A group method plays each of them `algorithm.groupSize` times.
   * @default 16
   */
  tasksPerStep?: Config['tasksPerStep'];
  /**
   * How many training steps to take. Each step collects a batch and learns from it. By default 100
   * or, for a method that learns from a data set alone, as many as `algorithm.epochs` takes.
   */
  steps?: Config['steps'];
  /**
   * How many training steps pass between checkpoints, from which a run can resume.
   * @default 10
   * @see docs/run-folder.md#checkpoints
   */
  checkpointEvery?: Config['checkpointEvery'];
  /**
   * How many of the newest checkpoints are kept. The best one is kept as well.
   * @default 2
   */
  keepCheckpoints?: Config['keepCheckpoints'];
  /**
   * The random seed. It decides the adapter's initial weights, the environments' starts, the
   * sampling and the shuffling.
   * @default 1
   */
  seed?: Config['seed'];
  /**
   * The run folder, where the adapter, the logs and the checkpoints are written. By default
   * `runs/<date and time>`. The flag `--out` takes precedence.
   * @see docs/run-folder.md
   */
  out?: Config['out'];
  /**
   * The training method and its settings. `name` chooses the method, and decides which other keys
   * there are. By default it is `grpo` if the task has `data`, and otherwise `ppo`.
   */
  algorithm?: OrKeysOf<PpoKeys | GrpoKeys | GigpoKeys | SftKeys | DpoKeys | DistillKeys, PpoKeys>;
};

type Chat = NonNullable<Config['chat']>;
export type ChatKeys = {
  /** A Jinja file to use in place of the model's chat template, or `none` for raw text. */
  template?: Chat['template'];
  /**
   * Variables for the chat template, such as `enable_thinking: false`. A row's own
   * `chat_template_kwargs` take precedence.
   */
  args?: Chat['args'];
  /** The date that the chat template prints as today. A run keeps the one on which it began. */
  date?: Chat['date'];
  /**
   * A file whose default export finds the tool calls in a reply, for a format that is not built
   * in.
   * @see docs/chat.md#your-own-tool-parser
   */
  toolParser?: Chat['toolParser'];
};

type Images = NonNullable<Config['images']>;
export type ImagesKeys = {
  /**
   * For SmolVLM and Idefics3: whether an image is cut into tiles. `false` makes it a single tile,
   * which takes far fewer tokens.
   */
  tiling?: Images['tiling'];
  /**
   * For SmolVLM and Idefics3: the length in pixels to which an image's longer side is scaled
   * before it is cut into tiles.
   */
  longestEdge?: Images['longestEdge'];
  /** For the Qwen vision models: an image with fewer pixels than this is scaled up. */
  minPixels?: Images['minPixels'];
  /** For the Qwen vision models: an image with more pixels than this is scaled down. */
  maxPixels?: Images['maxPixels'];
};

type Task = NonNullable<Config['task']>;
export type TaskKeys = {
  /**
   * The rows to train on: a file, a folder, a glob, a URL, `hf://datasets/<owner>/<name>`, or a
   * list of those. `{ synthetic: 1000, seed: 1 }` asks a task plug-in to generate rows.
   * @see docs/data.md
   * @see docs/task-plug-ins.md
   */
  data?: Task['data'];
  /**
   * The columns that hold `prompt`, `completion`, `chosen`, `rejected`, `ground_truth`, `images`
   * and `system`, if they do not have the usual names. Each may also be a Jinja template over the
   * columns.
   * @see docs/data.md#a-part-made-from-columns
   */
  columns?: TaskColumnsKeys;
  /**
   * Trains on only some of the rows: a count, `{ perLabel: 10 }` for that many of each ground
   * truth, or `rest` for those that earlier stages did not take.
   * @see docs/data.md#dividing-the-rows-between-stages
   */
  rows?: Task['rows'];
  /**
   * What happens to rows that do not fit in the model's context: `refuse` stops with an error, and
   * `drop` leaves them out. By default `refuse`.
   */
  overlong?: Task['overlong'];
  /** A system message that is put before each prompt that has none of its own. */
  system?: Task['system'];
  /** Few-shot examples: messages that are put before every prompt, after the system message. */
  examples?: Task['examples'];
  /**
   * What scores each episode: a reward file or a built-in name, or an entry such as `{ use,
   * weight, options }` or `{ url, apiKeyEnv }`. The scores of a list of rewards are summed by
   * weight.
   * @see docs/rewards.md
   */
  reward?: RewardSource | RewardKeys | readonly (RewardSource | RewardKeys)[];
  /**
   * The environment that the model plays: the name of a built-in game, a `.ts` or `.js` file, a
   * Python file, or an OpenEnv server as `{ openenv: address }`.
   * @see docs/environments.md
   * @see docs/python.md#environments
   * @see docs/environments.md#openenv-servers
   */
  env?: Task['env'];
  /**
   * Settings that are passed to the environment's constructor.
   * @default {}
   */
  options?: Task['options'];
  /**
   * If true, each observation of the environment is added to the conversation so far. By default
   * the model sees only the latest one.
   */
  history?: Task['history'];
  /**
   * What happens when a reply names none of the environment's actions: `action` is played, and
   * `penalty` is subtracted from the reward.
   */
  fallback?: TaskFallbackKeys;
  /**
   * The tools that the model may call: a file whose default export lists them, or an MCP server as
   * `{ mcp: { command: [...] } }`.
   * @see docs/agents.md#tools
   * @see docs/agents.md#tools-from-an-mcp-server
   */
  tools?: Task['tools'];
  /**
   * Your own agent, which plays each episode through an OpenAI-compatible endpoint: a file whose
   * default export is a function, or `{ command: [program, ...arguments], cwd }` for any language.
   * @see docs/your-agent.md
   */
  agent?: Task['agent'];
  /**
   * The most episodes of `agent` that each process runs at the same time. By default 32 for a
   * command, and all of a step's for a function.
   */
  agentConcurrency?: Task['agentConcurrency'];
  /**
   * The time limit for one call of a tool, in seconds. After it, the model is told that the call
   * failed. By default 30.
   */
  toolTimeoutSeconds?: Task['toolTimeoutSeconds'];
  /**
   * The time limit for one call of the environment, the simulated user or the anchor, or for an
   * agent between two of its calls, in seconds. After it, the episode fails. By default 3600.
   */
  envTimeoutSeconds?: Task['envTimeoutSeconds'];
  /**
   * The memory limit in MB of the worker process that runs the environment, the tools and the
   * simulated user. Processes that it starts do not count. By default three quarters of the host's
   * memory.
   * @see docs/agents.md#where-your-code-runs
   */
  memoryMb?: Task['memoryMb'];
  /**
   * A file whose default export is a simulated user, which answers the model's replies in a
   * conversation of many turns.
   * @see docs/agents.md
   */
  user?: Task['user'];
  /**
   * For GiGPO: a file whose default export gives each turn's anchor, a value that is equal
   * whenever the state is the same.
   * @see docs/grpo.md#gigpo
   */
  anchor?: Task['anchor'];
  /** A regular expression that ends the episode when one of the model's replies matches it. */
  endPattern?: Task['endPattern'];
  /**
   * The most turns that the model may take in one episode, after which it is truncated. By default
   * 20 or, with an `env`, 1000.
   */
  maxSteps?: Task['maxSteps'];
};

type TaskColumns = NonNullable<Task['columns']>;
export type TaskColumnsKeys = {
  /** The column that holds the prompt, as a text or a list of messages. */
  prompt?: TaskColumns['prompt'];
  /** The column that holds the reply that supervised training learns. */
  completion?: TaskColumns['completion'];
  /** The column that holds the reply that DPO learns to prefer. */
  chosen?: TaskColumns['chosen'];
  /** The column that holds the reply that DPO learns to avoid. */
  rejected?: TaskColumns['rejected'];
  /** The column that holds the right answer, which rewards get as `ground_truth`. */
  ground_truth?: TaskColumns['ground_truth'];
  /** The column that holds the prompt's images. */
  images?: TaskColumns['images'];
  /** The column that holds the system message. */
  system?: TaskColumns['system'];
};

type TaskFallback = NonNullable<Task['fallback']>;
export type TaskFallbackKeys = {
  /** The action that is played. */
  action: TaskFallback['action'];
  /**
   * How much is subtracted from that turn's reward.
   * @default 0
   */
  penalty?: TaskFallback['penalty'];
};

type Scoring = NonNullable<Config['scoring']>;
export type ScoringKeys = {
  /**
   * What happens to an episode whose reward or environment fails: `drop` leaves it out, `zero`
   * scores it 0, and `throw` stops the run. By default `drop`, or `zero` for a built-in task
   * plug-in. PPO always throws if its episodes go on across updates.
   * @see docs/rewards.md#when-a-reward-fails
   */
  onInvalid?: Scoring['onInvalid'];
  /**
   * The time limit for one call of a reward, in seconds.
   * @default 30
   */
  timeoutSeconds?: Scoring['timeoutSeconds'];
  /**
   * The memory limit in MB of each process that runs rewards. Processes that a reward starts do
   * not count.
   * @default 2048
   */
  memoryMb?: Scoring['memoryMb'];
  /**
   * How many more times a reward is called after it throws, crashes or times out.
   * @default 2
   */
  retries?: Scoring['retries'];
  /**
   * The most reward calls that run at the same time. Lower it for a service with a rate limit.
   * @default 64
   */
  concurrency?: Scoring['concurrency'];
  /**
   * The most worker processes that run rewards.
   * @default 8
   */
  processes?: Scoring['processes'];
  /**
   * The reward for a turn that has no entry in the `step_outputs` of a reward's result.
   * @default 0
   * @see docs/rewards.md#rewards-for-turns
   */
  defaultStepReward?: Scoring['defaultStepReward'];
  /**
   * Whether the episode's score is added to the reward of its last turn. Choose `omit` if the
   * score only sums up the turns' own rewards.
   * @default "add"
   */
  terminalScore?: Scoring['terminalScore'];
  /**
   * What counts as an episode's return. `score` is its score plus any rewards from the
   * environment. `sum` adds up the turns' rewards, so that `step_outputs` count too.
   * @default "score"
   */
  episodeReturn?: Scoring['episodeReturn'];
};

type Sampling = NonNullable<Config['sampling']>;
export type SamplingKeys = {
  /**
   * The most tokens in one reply. An environment's action counts as one, so 9 leaves room for 8
   * tokens of reasoning before it.
   * @default 64
   */
  maxNewTokens?: Sampling['maxNewTokens'];
  /**
   * The fewest tokens that the model must write before it may end its reply or choose an action.
   * @default 0
   */
  minNewTokens?: Sampling['minNewTokens'];
  /**
   * The sampling temperature: higher values give more varied replies. Training computes its
   * log-probs at the same temperature. 0 is greedy decoding, and is allowed only for evaluation.
   * @default 1
   */
  temperature?: Sampling['temperature'];
  /**
   * Nucleus sampling: only the likeliest tokens whose probabilities add up to this are sampled. 1
   * turns it off. It does not change the log-probs that are trained on.
   * @default 1
   */
  topP?: Sampling['topP'];
  /**
   * Only this many of the likeliest tokens are sampled. 0 turns it off. It does not change the
   * log-probs that are trained on.
   * @default 0
   */
  topK?: Sampling['topK'];
  /**
   * Strings that end a reply, and are kept as part of it. They cannot be used with an environment
   * that has `actions`.
   * @default []
   */
  stop?: Sampling['stop'];
  /**
   * For an environment with `actions`: forces the model to choose one at the last token that
   * `maxNewTokens` allows. If false, a reply without an action plays `task.fallback`.
   * @default true
   */
  forceAction?: Sampling['forceAction'];
  /**
   * A JSON schema that every reply must fit, or a JSON file that holds one. Tokens that would
   * break it are masked, in sampling and in training.
   * @see docs/schemas.md
   */
  schema?: Sampling['schema'];
};

type Adapter = NonNullable<Config['adapter']>;
export type AdapterKeys = {
  /**
   * The kind of adapter: LoRA (low-rank adaptation) or OFT (orthogonal fine-tuning). Both are
   * saved in PEFT's format.
   * @default "lora"
   */
  type?: Adapter['type'];
  /**
   * The rank of LoRA's matrices. A higher rank can learn more, and takes more memory. By default
   * 16.
   */
  rank?: Adapter['rank'];
  /** LoRA's scale: its update is multiplied by `alpha` / `rank`. By default twice the rank. */
  alpha?: Adapter['alpha'];
  /**
   * The size of OFT's orthogonal blocks, by default 32. If it does not divide a layer's input
   * size, the nearest divisor is used.
   */
  blockSize?: Adapter['blockSize'];
  /**
   * Which parts of a vision model are trained: the language `decoder`, the vision `tower`, or the
   * `connector` between them. By default only the decoder.
   */
  parts?: Adapter['parts'];
  /**
   * The linear layers that get an adapter: a list of names such as `[q_proj, v_proj]`, or a
   * regular expression for whole module paths. By default `all-linear`.
   */
  targetModules?: Adapter['targetModules'];
  /**
   * The folder of a trained adapter to start from. It brings its own rank and target modules, and
   * the optimiser starts afresh.
   */
  from?: Adapter['from'];
};

type Optimizer = NonNullable<Config['optimizer']>;
export type OptimizerKeys = {
  /**
   * The optimiser. `adamw8bit` saves memory by keeping each of Adam's moments in one byte, with
   * bitsandbytes' codes. Its blocks of 256 run over the whole adapter, and under 4,096 parameters
   * stay float32.
   * @default "adamw"
   */
  type?: Optimizer['type'];
  /**
   * The adapter's peak learning rate. Try 1e-4 to 1e-3; smaller models need more. By default it is
   * chosen from the method and the model's size.
   * @see docs/defaults.md
   */
  learningRate?: Optimizer['learningRate'];
  /**
   * The peak learning rate of the value head, which is PPO's critic.
   * @default 0.001
   */
  valueLearningRate?: Optimizer['valueLearningRate'];
  /**
   * How the learning rates change after the warm-up. `linear` and `cosine` fall to 0, as in
   * transformers, and `cooldown` does so in the last fifth of the steps. By default it is
   * `constant` if you set `learningRate`, and otherwise chosen.
   * @see docs/defaults.md
   */
  schedule?: Optimizer['schedule'];
  /**
   * The share of the steps over which the learning rates rise from 0. By default 0, unless the
   * schedule is chosen.
   * @see docs/defaults.md
   */
  warmup?: Optimizer['warmup'];
  /**
   * Adam's β1 and β2: the decay of its running means of the gradient and of the squared gradient.
   * @default [0.9,0.999]
   */
  betas?: Optimizer['betas'];
  /**
   * Adam's ε, which is added to the denominator of each update to keep it finite.
   * @default 1e-8
   */
  eps?: Optimizer['eps'];
  /**
   * AdamW's decoupled weight decay, which pulls the trained weights towards 0.
   * @default 0
   */
  weightDecay?: Optimizer['weightDecay'];
  /**
   * Gradient clipping: if the norm of the adapter's gradient is above this, the gradient is scaled
   * down to it.
   * @default 0.5
   */
  maxGradNorm?: Optimizer['maxGradNorm'];
  /**
   * Gradient clipping for PPO's value head: the largest norm that its gradient may have.
   * @default 0.5
   */
  valueMaxGradNorm?: Optimizer['valueMaxGradNorm'];
};

type Evaluation = NonNullable<Config['evaluation']>;
export type EvaluationKeys = {
  /**
   * How many held-out prompts, or starts of an environment, are evaluated. 0 turns evaluation off.
   * By default it is all of `evaluation.data`. Without that file, every held-out prompt is decoded
   * greedily and 32 are also sampled. A task without data gets 32 starts.
   * @see docs/evaluation.md
   */
  tasks?: Evaluation['tasks'];
  /**
   * How many times each evaluation prompt or start is sampled. By default 4 if the task has data,
   * and otherwise 1.
   */
  samples?: Evaluation['samples'];
  /**
   * The temperature of the sampled evaluation, by default `sampling.temperature`. 0 leaves only
   * the greedy evaluation.
   */
  temperature?: Evaluation['temperature'];
  /**
   * How many training steps pass between evaluations. By default there is only one before training
   * and one after.
   */
  every?: Evaluation['every'];
  /**
   * Training stops early after this many evaluations in a row without a better greedy score. It
   * needs `evaluation.every`.
   * @see docs/evaluation.md#stopping-early
   */
  patience?: Evaluation['patience'];
  /**
   * Separate rows to evaluate on, in any form that `task.data` can read. By default a share of
   * `task.data` is held out.
   * @see docs/data.md#training-and-evaluation
   */
  data?: Evaluation['data'];
  /**
   * The share of `task.data` that is held out for evaluation, and never trained on. By default
   * 0.1, or 0 if `evaluation.data` is given or `evaluation.tasks` is 0.
   */
  holdOut?: Evaluation['holdOut'];
};

type Reward = z.input<typeof rewardEntry>;
export type RewardKeys = {
  /**
   * The reward to run: a `.ts` or `.js` file, a Python function such as `./rewards.py:name`, or
   * the name of a built-in reward.
   * @see docs/python.md#rewards
   * @see docs/rewards.md#built-in-rewards
   */
  use?: Reward['use'];
  /**
   * The address of a reward service, in place of `use`.
   * @see docs/reward-services.md
   */
  url?: Reward['url'];
  /** The name of the environment variable that holds the reward service's API key. */
  apiKeyEnv?: Reward['apiKeyEnv'];
  /** The name under which this reward's scores are logged. By default it comes from `use` or `url`. */
  name?: Reward['name'];
  /**
   * What this reward's score is multiplied by, before all the rewards are summed.
   * @default 1
   */
  weight?: Reward['weight'];
  /**
   * Settings for the reward, which a reward of your own gets as `kwargs`.
   * @default {}
   */
  options?: Reward['options'];
};

type Ppo = Method<'ppo'>;
export type PpoKeys = {
  /**
   * Chooses PPO, which learns a critic and gives each token its own advantage.
   * @default "ppo"
   * @see docs/ppo.md
   */
  name?: Ppo['name'];
  /**
   * What PPO treats as one action. `intraMacro` gives each token its own advantage, in one forward
   * pass for the turn. `macroAction` takes a whole turn as one action. `naiveToken` runs the model
   * once for each token, and is a slow reference.
   * @default "intraMacro"
   * @see docs/ppo.md#three-modes
   */
  mode?: Ppo['mode'];
  /**
   * For the mode `macroAction`: a turn's probability ratio is the geometric mean of its tokens'
   * ratios, and not their product, so long turns are not clipped sooner.
   * @default false
   */
  lengthNormalized?: Ppo['lengthNormalized'];
  /**
   * With `rollout`, each environment takes `rolloutSteps` turns in a training step, and its
   * episodes go on across updates. With `episode`, a training step plays whole episodes. By
   * default `rollout`, unless the task has `data` or a `reward`.
   */
  horizon?: Ppo['horizon'];
  /**
   * The turns that each environment takes in one training step, if `horizon` is `rollout`.
   * @default 4
   */
  rolloutSteps?: Ppo['rolloutSteps'];
  /**
   * How many passes each training step makes over the episodes that it collected.
   * @default 4
   */
  epochs?: Ppo['epochs'];
  /**
   * How many turns one optimiser step learns from. If it has no value, all the turns of the
   * training step are taken at once.
   * @default 32
   */
  minibatchSize?: Ppo['minibatchSize'];
  /**
   * The discount γ from one turn to the next. The lower it is, the less later rewards count.
   * @default 0.99
   */
  gamma?: Ppo['gamma'];
  /**
   * GAE's λ from one turn to the next. Higher values rely more on the rewards that followed, and
   * lower ones on the critic.
   * @default 0.95
   */
  lambda?: Ppo['lambda'];
  /**
   * How the tokens within a turn are discounted. `stepDiscount` does not discount them, so
   * thinking is free. `flat` applies `gamma` and `lambda` to every token. `bootstrapOnly` is
   * `flat`, but carries no advantage from one turn to the one before.
   * @default "stepDiscount"
   * @see docs/ppo.md#advantages
   */
  preset?: Ppo['preset'];
  /**
   * The discount γ from one token to the next within a turn. Below 1 it acts as a length penalty.
   * By default `preset` decides it.
   */
  tokenGamma?: Ppo['tokenGamma'];
  /** GAE's λ from one token to the next within a turn. By default `preset` decides it. */
  tokenLambda?: Ppo['tokenLambda'];
  /**
   * VAGEN's bi-level GAE: the next turn's value and advantage are read at its last token, and not
   * at its first.
   * @default false
   */
  biLevel?: Ppo['biLevel'];
  /**
   * Shifts and scales the advantages of each minibatch to a mean of 0 and a standard deviation of
   * 1.
   * @default true
   */
  normalizeAdvantages?: Ppo['normalizeAdvantages'];
  /**
   * Value clipping: a token's value gets no gradient once it is this far from what it was when
   * sampled. By default values are not clipped.
   */
  clipValue?: Ppo['clipValue'];
  /**
   * The weight of the critic's value loss, beside the policy loss.
   * @default 0.5
   */
  vfCoef?: Ppo['vfCoef'];
  /**
   * The weight of the KL penalty, which keeps the model close to the reference model. 0 turns it
   * off.
   * @default 0
   * @see docs/grpo.md#kl
   */
  klCoef?: Ppo['klCoef'];
  /**
   * If true, the value loss trains only the value head. If false, it trains the adapter too.
   * @default true
   */
  detachValue?: Ppo['detachValue'];
  /**
   * The lower bound of PPO's clipping. A token with a negative advantage gets no gradient once its
   * probability is below 1 − `clipLow` times what it was when sampled. CISPO does not use it.
   * @default 0.2
   */
  clipLow?: Ppo['clipLow'];
  /**
   * The upper bound of PPO's clipping. A token with a positive advantage gets no gradient once its
   * probability is above 1 + `clipHigh` times what it was when sampled. CISPO only caps the
   * gradient's weight there.
   * @default 0.2
   */
  clipHigh?: Ppo['clipHigh'];
  /**
   * The weight of the entropy bonus, which keeps the model's replies varied so that it goes on
   * exploring.
   * @default 0
   */
  entCoef?: Ppo['entCoef'];
  /**
   * How the KL penalty is computed. `k1`, `k2` and `k3` estimate it from the sampled token, and
   * `exact` sums over the whole vocabulary.
   * @default "k3"
   * @see docs/grpo.md#kl
   */
  klEstimator?: Ppo['klEstimator'];
  /**
   * Multiplies the `k3` estimate of the KL by the ratio of new to old probability, which makes its
   * gradient unbiased.
   * @default false
   */
  klBiasCorrection?: Ppo['klBiasCorrection'];
  /**
   * The reference model of the KL penalty. By default it is `base`, the model with no adapter.
   * `adapter` is the model with the adapter of `adapter.from`.
   * @see docs/grpo.md#kl
   */
  reference?: Ppo['reference'];
  /**
   * Whether training stops early when its first steps have nothing to learn from, because the
   * rewards never differ. By default it does.
   * @see docs/defaults.md#when-there-is-nothing-to-learn
   */
  stopIfFlat?: Ppo['stopIfFlat'];
  /**
   * Skips the rest of a training step's minibatches once the KL from the policy that sampled them
   * is above 1.5 times this. By default there is no limit.
   */
  targetKl?: Ppo['targetKl'];
  /**
   * The weight in the policy loss of each token that the model writes before an environment's
   * action. The action's own token has weight 1.
   * @default 1
   */
  thoughtWeight?: Ppo['thoughtWeight'];
  /**
   * Computes the old log-probs with one more forward pass, instead of taking them from the
   * sampler. By default it is on only for PPO's `macroAction` mode and for `gspo`. With
   * `importanceSampling` they always come from the trainer.
   */
  recomputeOldLogProbs?: Ppo['recomputeOldLogProbs'];
  /**
   * Corrects the loss for the gap between the sampler's log-probs and the trainer's. By default it
   * is on with a GPU or with `runAhead`. Otherwise there is no gap.
   * @see docs/grpo.md#the-samplers-log-probs
   */
  importanceSampling?: Ppo['importanceSampling'];
  /** The largest weight that `importanceSampling` gives a token. By default 3. */
  importanceCap?: Ppo['importanceCap'];
  /**
   * Plays each step's episodes one update ahead, so that the machine has work while slow tools or
   * rewards are awaited. The loss is corrected for the lag.
   * @see docs/running-ahead.md
   */
  runAhead?: Ppo['runAhead'];
  /**
   * A file with your own loss, which replaces the whole built-in one.
   * @see docs/grpo.md#your-own-method
   */
  loss?: Ppo['loss'];
};

type Grpo = Method<'grpo'>;
export type GrpoKeys = {
  /**
   * Chooses GRPO, which compares several replies to one prompt and needs no critic. The other
   * names are GRPO with other defaults.
   * @default "grpo"
   * @see docs/grpo.md
   * @see docs/grpo.md#loss
   */
  name?: Grpo['name'];
  /**
   * How many episodes are sampled for each prompt or start. They form a group, and are compared
   * with each other.
   * @default 8
   */
  groupSize?: Grpo['groupSize'];
  /**
   * How many passes each training step makes over the episodes that it collected.
   * @default 1
   */
  epochs?: Grpo['epochs'];
  /**
   * How many turns one optimiser step learns from. If it has no value, all the turns of the
   * training step are taken at once.
   */
  minibatchSize?: Grpo['minibatchSize'];
  /**
   * How the tokens' losses are averaged. `tokenMean` weighs every token alike, and `sequenceMean`
   * every reply. `constant` divides by the number of replies times `sampling.maxNewTokens`, as Dr.
   * GRPO does.
   * @default "tokenMean"
   * @see docs/grpo.md#loss
   */
  aggregation?: Grpo['aggregation'];
  /**
   * Whether the ratio of new to old probability is taken for each `token`, or once for each reply
   * (`sequence`), as in GSPO.
   * @default "token"
   */
  ratio?: Grpo['ratio'];
  /**
   * The policy term of the loss. By default `ppo`, which gives a clipped token no gradient.
   * `cispo` only caps the weight of each token's gradient at 1 + `clipHigh`.
   * @see docs/grpo.md#loss
   */
  surrogate?: Grpo['surrogate'];
  /**
   * Dual-clip PPO: a token with a negative advantage gets no gradient once its probability ratio
   * is above this. By default there is no such bound.
   */
  dualClip?: Grpo['dualClip'];
  /**
   * The weight of the KL penalty, which keeps the model close to the reference model. 0 turns it
   * off.
   * @default 0.001
   * @see docs/grpo.md#kl
   */
  klCoef?: Grpo['klCoef'];
  /**
   * DAPO's dynamic sampling: how many times in a step the groups whose returns are all equal are
   * replaced by groups for fresh prompts. Those of the last round are kept.
   * @default 0
   */
  resampleRounds?: Grpo['resampleRounds'];
  /**
   * Stops drawing a prompt once this many of its groups in a row had equal returns, as when the
   * model always or never gets it right.
   * @see docs/grpo.md#prompts-that-teach-nothing
   */
  retireAfter?: Grpo['retireAfter'];
  /**
   * If true, a reply that `sampling.maxNewTokens` cut off is not trained on. It still counts in
   * its group's mean.
   * @default false
   */
  maskTruncated?: Grpo['maskTruncated'];
  /**
   * The lower bound of PPO's clipping. A token with a negative advantage gets no gradient once its
   * probability is below 1 − `clipLow` times what it was when sampled. CISPO does not use it.
   * @default 0.2
   */
  clipLow?: Grpo['clipLow'];
  /**
   * The upper bound of PPO's clipping. A token with a positive advantage gets no gradient once its
   * probability is above 1 + `clipHigh` times what it was when sampled. CISPO only caps the
   * gradient's weight there.
   * @default 0.2
   */
  clipHigh?: Grpo['clipHigh'];
  /**
   * The weight of the entropy bonus, which keeps the model's replies varied so that it goes on
   * exploring.
   * @default 0
   */
  entCoef?: Grpo['entCoef'];
  /**
   * How the KL penalty is computed. `k1`, `k2` and `k3` estimate it from the sampled token, and
   * `exact` sums over the whole vocabulary.
   * @default "k3"
   * @see docs/grpo.md#kl
   */
  klEstimator?: Grpo['klEstimator'];
  /**
   * Multiplies the `k3` estimate of the KL by the ratio of new to old probability, which makes its
   * gradient unbiased.
   * @default false
   */
  klBiasCorrection?: Grpo['klBiasCorrection'];
  /**
   * The reference model of the KL penalty. By default it is `base`, the model with no adapter.
   * `adapter` is the model with the adapter of `adapter.from`.
   * @see docs/grpo.md#kl
   */
  reference?: Grpo['reference'];
  /**
   * Whether training stops early when its first steps have nothing to learn from, because the
   * rewards never differ. By default it does.
   * @see docs/defaults.md#when-there-is-nothing-to-learn
   */
  stopIfFlat?: Grpo['stopIfFlat'];
  /**
   * Skips the rest of a training step's minibatches once the KL from the policy that sampled them
   * is above 1.5 times this. By default there is no limit.
   */
  targetKl?: Grpo['targetKl'];
  /**
   * The weight in the policy loss of each token that the model writes before an environment's
   * action. The action's own token has weight 1.
   * @default 1
   */
  thoughtWeight?: Grpo['thoughtWeight'];
  /**
   * Computes the old log-probs with one more forward pass, instead of taking them from the
   * sampler. By default it is on only for PPO's `macroAction` mode and for `gspo`. With
   * `importanceSampling` they always come from the trainer.
   */
  recomputeOldLogProbs?: Grpo['recomputeOldLogProbs'];
  /**
   * Corrects the loss for the gap between the sampler's log-probs and the trainer's. By default it
   * is on with a GPU or with `runAhead`. Otherwise there is no gap.
   * @see docs/grpo.md#the-samplers-log-probs
   */
  importanceSampling?: Grpo['importanceSampling'];
  /** The largest weight that `importanceSampling` gives a token. By default 3. */
  importanceCap?: Grpo['importanceCap'];
  /**
   * Plays each step's episodes one update ahead, so that the machine has work while slow tools or
   * rewards are awaited. The loss is corrected for the lag.
   * @see docs/running-ahead.md
   */
  runAhead?: Grpo['runAhead'];
  /**
   * A file with your own loss, which replaces the whole built-in one.
   * @see docs/grpo.md#your-own-method
   */
  loss?: Grpo['loss'];
  /**
   * How the returns of a group become advantages. `grpo` subtracts the group's mean and divides by
   * its standard deviation, and `mean` only subtracts the mean.
   * @default "grpo"
   * @see docs/grpo.md#advantages
   */
  estimator?: Grpo['estimator'];
  /**
   * For the Pass@k estimators: training raises the best of this many samples. By default
   * `groupSize`.
   */
  k?: Grpo['k'];
  /**
   * For the Pass@k estimators: whether advantages are divided by the group's standard deviation.
   * @default true
   */
  scaleByStd?: Grpo['scaleByStd'];
  /**
   * For the estimator `clippedMean`: the largest size of an advantage, in standard deviations of
   * the group's returns.
   * @default 0.2
   */
  advantageClip?: Grpo['advantageClip'];
  /**
   * A group whose mean return is above this gets advantages of 0, so that training goes to harder
   * prompts. With `klCoef: 0`, such a group takes no time to train on.
   */
  skipAbove?: Grpo['skipAbove'];
  /**
   * A file with your own advantage function, which replaces `estimator`.
   * @see docs/grpo.md#your-own-method
   */
  advantage?: Grpo['advantage'];
};

type Gigpo = Method<'gigpo'>;
export type GigpoKeys = {
  /**
   * Chooses GiGPO, which is GRPO for episodes of many turns. It also compares the turns that start
   * from the same state.
   * @see docs/grpo.md#gigpo
   */
  name: Gigpo['name'];
  /**
   * How many episodes are sampled for each prompt or start. They form a group, and are compared
   * with each other.
   * @default 8
   */
  groupSize?: Gigpo['groupSize'];
  /**
   * How many passes each training step makes over the episodes that it collected.
   * @default 1
   */
  epochs?: Gigpo['epochs'];
  /**
   * How many turns one optimiser step learns from. If it has no value, all the turns of the
   * training step are taken at once.
   */
  minibatchSize?: Gigpo['minibatchSize'];
  /**
   * How the tokens' losses are averaged. `tokenMean` weighs every token alike, and `sequenceMean`
   * every reply. `constant` divides by the number of replies times `sampling.maxNewTokens`, as Dr.
   * GRPO does.
   * @default "tokenMean"
   * @see docs/grpo.md#loss
   */
  aggregation?: Gigpo['aggregation'];
  /**
   * Whether the ratio of new to old probability is taken for each `token`, or once for each reply
   * (`sequence`), as in GSPO.
   * @default "token"
   */
  ratio?: Gigpo['ratio'];
  /**
   * The policy term of the loss. By default `ppo`, which gives a clipped token no gradient.
   * `cispo` only caps the weight of each token's gradient at 1 + `clipHigh`.
   * @see docs/grpo.md#loss
   */
  surrogate?: Gigpo['surrogate'];
  /**
   * Dual-clip PPO: a token with a negative advantage gets no gradient once its probability ratio
   * is above this. By default there is no such bound.
   */
  dualClip?: Gigpo['dualClip'];
  /**
   * The weight of the KL penalty, which keeps the model close to the reference model. 0 turns it
   * off.
   * @default 0.001
   * @see docs/grpo.md#kl
   */
  klCoef?: Gigpo['klCoef'];
  /**
   * DAPO's dynamic sampling: how many times in a step the groups whose returns are all equal are
   * replaced by groups for fresh prompts. Those of the last round are kept.
   * @default 0
   */
  resampleRounds?: Gigpo['resampleRounds'];
  /**
   * Stops drawing a prompt once this many of its groups in a row had equal returns, as when the
   * model always or never gets it right.
   * @see docs/grpo.md#prompts-that-teach-nothing
   */
  retireAfter?: Gigpo['retireAfter'];
  /**
   * If true, a reply that `sampling.maxNewTokens` cut off is not trained on. It still counts in
   * its group's mean.
   * @default false
   */
  maskTruncated?: Gigpo['maskTruncated'];
  /**
   * The lower bound of PPO's clipping. A token with a negative advantage gets no gradient once its
   * probability is below 1 − `clipLow` times what it was when sampled. CISPO does not use it.
   * @default 0.2
   */
  clipLow?: Gigpo['clipLow'];
  /**
   * The upper bound of PPO's clipping. A token with a positive advantage gets no gradient once its
   * probability is above 1 + `clipHigh` times what it was when sampled. CISPO only caps the
   * gradient's weight there.
   * @default 0.2
   */
  clipHigh?: Gigpo['clipHigh'];
  /**
   * The weight of the entropy bonus, which keeps the model's replies varied so that it goes on
   * exploring.
   * @default 0
   */
  entCoef?: Gigpo['entCoef'];
  /**
   * How the KL penalty is computed. `k1`, `k2` and `k3` estimate it from the sampled token, and
   * `exact` sums over the whole vocabulary.
   * @default "k3"
   * @see docs/grpo.md#kl
   */
  klEstimator?: Gigpo['klEstimator'];
  /**
   * Multiplies the `k3` estimate of the KL by the ratio of new to old probability, which makes its
   * gradient unbiased.
   * @default false
   */
  klBiasCorrection?: Gigpo['klBiasCorrection'];
  /**
   * The reference model of the KL penalty. By default it is `base`, the model with no adapter.
   * `adapter` is the model with the adapter of `adapter.from`.
   * @see docs/grpo.md#kl
   */
  reference?: Gigpo['reference'];
  /**
   * Whether training stops early when its first steps have nothing to learn from, because the
   * rewards never differ. By default it does.
   * @see docs/defaults.md#when-there-is-nothing-to-learn
   */
  stopIfFlat?: Gigpo['stopIfFlat'];
  /**
   * Skips the rest of a training step's minibatches once the KL from the policy that sampled them
   * is above 1.5 times this. By default there is no limit.
   */
  targetKl?: Gigpo['targetKl'];
  /**
   * The weight in the policy loss of each token that the model writes before an environment's
   * action. The action's own token has weight 1.
   * @default 1
   */
  thoughtWeight?: Gigpo['thoughtWeight'];
  /**
   * Computes the old log-probs with one more forward pass, instead of taking them from the
   * sampler. By default it is on only for PPO's `macroAction` mode and for `gspo`. With
   * `importanceSampling` they always come from the trainer.
   */
  recomputeOldLogProbs?: Gigpo['recomputeOldLogProbs'];
  /**
   * Corrects the loss for the gap between the sampler's log-probs and the trainer's. By default it
   * is on with a GPU or with `runAhead`. Otherwise there is no gap.
   * @see docs/grpo.md#the-samplers-log-probs
   */
  importanceSampling?: Gigpo['importanceSampling'];
  /** The largest weight that `importanceSampling` gives a token. By default 3. */
  importanceCap?: Gigpo['importanceCap'];
  /**
   * Plays each step's episodes one update ahead, so that the machine has work while slow tools or
   * rewards are awaited. The loss is corrected for the lag.
   * @see docs/running-ahead.md
   */
  runAhead?: Gigpo['runAhead'];
  /**
   * A file with your own loss, which replaces the whole built-in one.
   * @see docs/grpo.md#your-own-method
   */
  loss?: Gigpo['loss'];
  /**
   * The discount γ from one turn to the next, in the return that GiGPO compares between turns.
   * @default 0.95
   */
  gamma?: Gigpo['gamma'];
  /**
   * How GiGPO turns a return into an advantage. `mean` subtracts the mean of those that it is
   * compared with, and `meanStd` also divides by their standard deviation.
   * @default "mean"
   */
  normalization?: Gigpo['normalization'];
  /**
   * The weight of GiGPO's episode advantage, which compares an episode's return with those of its
   * group.
   * @default 1
   */
  episodeWeight?: Gigpo['episodeWeight'];
  /**
   * The weight of GiGPO's step advantage, which compares a turn with the others that started from
   * the same state.
   * @default 1
   */
  stepWeight?: Gigpo['stepWeight'];
  /**
   * When two turns count as starting from the same state: if their anchors are equal (`exact`), or
   * if the anchors' texts are alike enough (`similarity`).
   * @default "exact"
   * @see docs/grpo.md#gigpo
   */
  anchors?: Gigpo['anchors'];
  /**
   * For `anchors: similarity`: how alike two anchors must be to count as one state, by the ratio
   * of Python's `difflib`.
   * @default 0.95
   */
  similarityThreshold?: Gigpo['similarityThreshold'];
  /**
   * How a group's mean return is computed: `episode` counts each episode once, and `step` counts
   * it once for each of its turns, as verl-agent does.
   * @default "episode"
   */
  episodeStats?: Gigpo['episodeStats'];
  /**
   * How much is subtracted from the returns of a turn that named no action or misused a tool. The
   * episode's other turns are not affected.
   * @default 0
   */
  invalidActionPenalty?: Gigpo['invalidActionPenalty'];
};

type Sft = Method<'sft'>;
export type SftKeys = {
  /**
   * Chooses supervised fine-tuning on the replies in `task.data`, or on the demonstrations of
   * `task.env`.
   * @see docs/cold-start.md
   * @see docs/cold-start.md#from-an-environment
   */
  name: Sft['name'];
  /**
   * How many passes to make over the training rows. By default it is chosen from the number of
   * rows.
   * @see docs/defaults.md
   */
  epochs?: Sft['epochs'];
  /**
   * A file with your own loss, which replaces the whole built-in one.
   * @see docs/grpo.md#your-own-method
   */
  loss?: Sft['loss'];
};

type Dpo = Method<'dpo'>;
export type DpoKeys = {
  /**
   * Chooses DPO, which learns from rows that have a `chosen` and a `rejected` reply.
   * @see docs/dpo.md
   */
  name: Dpo['name'];
  /**
   * DPO's β. The higher it is, the closer the model stays to the reference model. Try 0.01 to 0.5.
   * @default 0.1
   */
  beta?: Dpo['beta'];
  /**
   * The loss of a pair. `sigmoid` is DPO's own, which always widens the chosen reply's lead. `ipo`
   * aims at a lead of 1 / (2 × `beta`) for each token, and no more.
   * @default "sigmoid"
   * @see docs/dpo.md#the-loss
   */
  lossType?: Dpo['lossType'];
  /**
   * How many passes to make over the training pairs.
   * @default 1
   */
  epochs?: Dpo['epochs'];
  /**
   * The reference model: `base` is the model with no adapter, and `adapter` the model with the
   * adapter of `adapter.from`. By default it is the one that training begins with.
   */
  reference?: Dpo['reference'];
};

type Distill = Method<'distill'>;
export type DistillKeys = {
  /**
   * Chooses on-policy distillation, in which a teacher model grades each token of the model's own
   * replies.
   * @see docs/distillation.md
   */
  name: Distill['name'];
  /**
   * The teacher: a Hugging Face id or a folder. It must have the model's vocabulary, as a larger
   * model of the same family does.
   */
  teacher: Distill['teacher'];
  /**
   * If the task has a reward or an environment: the weight of GRPO's advantage, which is added to
   * the teacher's. With 0 the reward is used only to evaluate.
   * @default 1
   * @see docs/distillation.md#with-a-reward
   */
  rewardWeight?: Distill['rewardWeight'];
  /**
   * How many replies are sampled for each prompt. To learn from a reward as well, it must be at
   * least 2.
   * @default 4
   */
  groupSize?: Distill['groupSize'];
  /**
   * How many passes each training step makes over the episodes that it collected.
   * @default 1
   */
  epochs?: Distill['epochs'];
  /**
   * How many turns one optimiser step learns from. If it has no value, all the turns of the
   * training step are taken at once.
   */
  minibatchSize?: Distill['minibatchSize'];
  /**
   * The lower bound of PPO's clipping. A token with a negative advantage gets no gradient once its
   * probability is below 1 − `clipLow` times what it was when sampled. CISPO does not use it.
   * @default 0.2
   */
  clipLow?: Distill['clipLow'];
  /**
   * The upper bound of PPO's clipping. A token with a positive advantage gets no gradient once its
   * probability is above 1 + `clipHigh` times what it was when sampled. CISPO only caps the
   * gradient's weight there.
   * @default 0.2
   */
  clipHigh?: Distill['clipHigh'];
  /**
   * Corrects the loss for the gap between the sampler's log-probs and the trainer's. By default it
   * is on with a GPU or with `runAhead`. Otherwise there is no gap.
   * @see docs/grpo.md#the-samplers-log-probs
   */
  importanceSampling?: Distill['importanceSampling'];
  /** The largest weight that `importanceSampling` gives a token. By default 3. */
  importanceCap?: Distill['importanceCap'];
  /**
   * Plays each step's episodes one update ahead, so that the machine has work while slow tools or
   * rewards are awaited. The loss is corrected for the lag.
   * @see docs/running-ahead.md
   */
  runAhead?: Distill['runAhead'];
};
