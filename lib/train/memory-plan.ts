/** Turns one `memoryBudget` into the engine's limits, or refuses a job that cannot fit in it. */

import os from 'node:os';
import { sum } from '../algorithms/statistics';
import type { Settings } from '../config/schema';
import type { Architecture, Limits, WeightFiles } from '../native/types';
import { withAdapterDefaults } from '../policy/adapter-config';
import type { Placement } from '../policy/hardware';
import { groupSizeOf } from '../rollout/collector';
import { InputError } from '../types/errors';

export interface Job {
  architecture: Architecture;
  /** The longest first prompt, in tokens. */
  promptTokens: number;
  trains: boolean;
}

/** In bytes. */
interface Costs {
  /** What is held whatever the limits: the runtime, the weights and the adapter. */
  fixed: number;
  /** The rest are for one token: its keys and values; what backward needs of all layers; a layer at work. */
  kv: number;
  tape: number;
  working: number;
  /** What a token in training holds even if every layer is computed again. */
  leastInTraining: number;
}

const MB = 2 ** 20;
/** Node, LibTorch, the tokenizer and the JavaScript heap. */
const RUNTIME_BYTES = 450 * MB;
const SHARE_OF_MACHINE = 0.8;
/** Larger ones are no faster. */
const ROOMY = { batchTokens: { cpu: 256, cuda: 512 }, logitBytes: 28 * MB, featureBytes: 512 * MB };
const LEAST_BATCH_TOKENS = 32;
/** Finished prefixes are kept in case they are asked for again, but only up to this. */
const IDLE_CACHE_BYTES = 2048 * MB;
const WEIGHT_BYTES = { int8: 1, nf4: 0.5625 };

const gigabytes = (bytes: number): string => `${(bytes / 1e9).toFixed(2)} GB`;

function machineBytes(): number {
  return Math.min(os.totalmem(), process.constrainedMemory() || Infinity);
}

function costsOf(
  { architecture: model, trains }: Job,
  weights: WeightFiles,
  { dtype, device }: Placement,
  settings: Settings,
): Costs {
  const { hidden, intermediate, layers } = model;
  const queries = model.heads * model.headDim;
  const keys = model.kvHeads * model.headDim;
  const adapter = withAdapterDefaults(settings.adapter);
  const rank = adapter.type === 'lora' ? adapter.rank : 0;
  const inputs = 5 * hidden + queries + intermediate;
  const outputs = 2 * (hidden + keys + intermediate) + queries;
  // OFT's rotations, their transposes and their gradients are each twice its parameters.
  const [parameters, copies] =
    adapter.type === 'oft' ? [(inputs * adapter.blockSize) / 2, 8] : [rank * (inputs + outputs), 3];
  const moments = trains ? (settings.optimizer.type === 'adamw8bit' ? 0.5 : 2) : 0;
  const stored = weights.tensors.map(({ name, shape, dtype: saved, fourBit }) => {
    const wanted =
      shape.length === 2 && !/embed|lm_head/.test(name) ? settings.quantization : undefined;
    const quantization = fourBit ? 'nf4' : saved === 'I8' ? 'int8' : wanted;
    // The CPU keeps a bf16 checkpoint as it is.
    const isNarrow = dtype === 'bfloat16' || (device === 'cpu' && saved === 'BF16');
    return shape.reduce(
      (bytes, size) => bytes * size,
      quantization ? WEIGHT_BYTES[quantization] : isNarrow ? 2 : 4,
    );
  });
  const headNorms = model.qkNorm ? queries + 2 * keys : 0;
  const layerTape =
    4 * (2 * hidden + 2 * queries + headNorms + 7 * rank) +
    2 * intermediate * (dtype === 'bfloat16' ? 2 : 4);
  const kv = 4 * layers * 2 * keys;
  const working = 24 * (hidden + queries + keys + intermediate);
  return {
    fixed: RUNTIME_BYTES + sum(stored) + 4 * layers * parameters * (copies + moments),
    kv,
    tape: layers * layerTape,
    working,
    leastInTraining: 2 * kv + 4 * layers * hidden + working,
  };
}

/**
 * Sampling and training take turns, so each may use all that the weights leave. What a budget
 * takes away first costs no time: smaller batches and chunks. Then fewer replies are sampled at
 * once, and layers are computed a second time in the backward pass.
 */
export function planMemory(
  job: Job,
  weights: WeightFiles,
  placement: Placement,
  settings: Settings,
): Limits {
  const { memoryBudget, sampling, tasksPerStep, algorithm } = settings;
  // LibTorch's CPU build cannot ask a GPU how much memory it has.
  if (memoryBudget === undefined && placement.device !== 'cpu') return {};
  const budget = memoryBudget ?? SHARE_OF_MACHINE * machineBytes();
  const costs = costsOf(job, weights, placement, settings);
  const longest = job.promptTokens + sampling.maxNewTokens;
  // A chunk of logits, and the arrays of its size that the loss's options add.
  const chunks =
    1 +
    Number(Boolean(algorithm.entCoef)) +
    (algorithm.klCoef && algorithm.klEstimator === 'exact' ? 5 : 0);
  const leastLogitBytes = 4 * job.architecture.vocabulary * 8;
  const held = (batchTokens: number): number =>
    job.trains
      ? (longest + 2 * batchTokens) * costs.leastInTraining
      : longest * costs.kv + batchTokens * costs.working;

  const least = costs.fixed + held(LEAST_BATCH_TOKENS) + chunks * leastLogitBytes;
  if (least > budget) {
    const limit = memoryBudget
      ? `memoryBudget is ${gigabytes(budget)}`
      : `this machine can spare ${gigabytes(budget)}`;
    const remedy =
      costs.fixed > budget
        ? 'Choose a smaller model or adapter.rank'
        : 'Lower sampling.maxNewTokens or shorten the prompts';
    throw new InputError(
      `This job needs at least ${gigabytes(least)}, and ${limit}. The model and its adapter take ${gigabytes(costs.fixed)}, ` +
        `and one prompt with its reply, ${longest} tokens, takes ${gigabytes(least - costs.fixed)}. ${remedy}, or raise memoryBudget.`,
    );
  }

  let room = budget - costs.fixed;
  const logitBytes = Math.min(ROOMY.logitBytes, leastLogitBytes + (budget - least) / (8 * chunks));
  const featureBytes = job.architecture.vision
    ? Math.min(ROOMY.featureBytes, (budget - least) / 4)
    : 0;
  room -= chunks * logitBytes + featureBytes;
  const fitsWhole = (tokens: number): boolean =>
    held(tokens) + (job.trains ? 1.25 * tokens * costs.tape : 0) <= room;
  let batchTokens = ROOMY.batchTokens[placement.device];
  while (
    batchTokens > LEAST_BATCH_TOKENS &&
    (batchTokens > 128 ? !fitsWhole(batchTokens) : held(batchTokens) > room)
  )
    batchTokens /= 2;
  const wholeStep =
    tasksPerStep * (job.promptTokens + groupSizeOf(settings) * sampling.maxNewTokens) * costs.kv;
  const limits = {
    batchTokens,
    logitBytes,
    featureBytes,
    cacheBytes: Math.min(room - batchTokens * costs.working, Math.max(IDLE_CACHE_BYTES, wholeStep)),
    tapeBytes: room - held(batchTokens),
  };
  return Object.fromEntries(
    Object.entries(limits).map(([name, bytes]) => [name, Math.max(0, Math.floor(bytes))]),
  );
}
