/** The most that one process will hold under its plan, if every reply runs to its limit. */

import { algorithmOf } from '../algorithms';
import type { Settings } from '../config/schema';
import type { Limits } from '../native/types';
import type { WeightShape } from '../policy/expected-weights';
import type { Placement } from '../policy/hardware';
import { SHARD_BYTES } from '../policy/merged-folder';
import { greedyStarts } from '../rollout/starts';
import type { Task } from '../rollout/task';
import {
  type Costs,
  costsOf,
  type Job,
  MICRO_BATCH_STRETCH,
  type Round,
  tokensOfRound,
} from './memory-costs';
import {
  budgetOf,
  bytesBesideCache,
  KEPT_POOL_SHARE,
  planMemory,
  STATES_PER_PROMPT,
} from './memory-plan';

/** In bytes. Sampling and training take turns, so the peak has only the larger of the two. */
export interface MemoryEstimate {
  /** Absent for a pretended GPU of no given size. */
  budget?: number;
  runtime: number;
  weights: number;
  /** With its gradients and the optimiser's moments. */
  adapter: number;
  /** Its weights, and what scoring with it takes. */
  teacher: number;
  imageFeatures: number;
  sampling: number;
  training: number;
  peak: number;
  /** Of a step's or an evaluation's replies: how many the cache has room for together. */
  repliesAtOnce: number;
  /** The most new tokens in a training micro-batch. */
  batchTokens: number;
  /** The share of the activations that the backward pass computes again. */
  recomputed: number;
}

interface Planned {
  job: Job;
  costs: Costs;
  limits: Required<Limits>;
  replyTokens: number;
}

/** One process's share of a step, and of the greedy and the sampled evaluation. */
function roundsOf(task: Task, settings: Settings, processes: number): [Round, ...Round[]] {
  const { evaluation, tasksPerStep } = settings;
  const { source } = algorithmOf(settings);
  const turns =
    task.env || task.user || task.agent || task.toolbox.schemas.length > 0 ? task.maxSteps : 1;
  const round = (groups: number, size: number): Round => ({
    groups: Math.ceil(groups / processes),
    size,
    turns,
  });
  const sampled = Math.min(evaluation.tasks, task.data?.evaluation.length ?? Infinity);
  const isScored = source.samples || task.env !== undefined || task.rewards.length > 0;
  const isSampled = (evaluation.temperature ?? Number(isScored)) > 0;
  return [
    {
      ...round(tasksPerStep, source.groupSize),
      turns: source.turnsPerRollout ?? turns,
    },
    round(greedyStarts(task.data, evaluation).length, 1),
    ...(isSampled ? [round(sampled, evaluation.samples)] : []),
  ];
}

const tokensIn = (round: Round, { job, replyTokens }: Planned): number =>
  tokensOfRound(round, job.promptTokens, replyTokens);

function samplerTapeBytes(step: Round, planned: Planned): number {
  const { costs, limits } = planned;
  return Math.min(limits.samplerTapeBytes, tokensIn(step, planned) * (costs.tape + costs.kv));
}

function logitBytes(rows: number, { job, limits }: Planned): number {
  return Math.min(limits.logitBytes, 4 * rows * job.architecture.vocabulary);
}

function sampling(round: Round, planned: Planned): { bytes: number; repliesAtOnce: number } {
  const { job, costs, limits, replyTokens } = planned;
  const tokens = tokensIn(round, planned);
  // A lone reply runs whatever the limit.
  const room = Math.max(limits.cacheBytes / costs.kv, job.promptTokens + replyTokens);
  const perGroup = job.promptTokens + round.size * replyTokens;
  const inLastGroup = Math.max(0, (room % perGroup) - job.promptTokens) / replyTokens;
  const statesPerGroup = STATES_PER_PROMPT + round.size;
  const stateRoom = costs.state
    ? Math.max(limits.stateBytes / costs.state, STATES_PER_PROMPT + 1)
    : Infinity;
  const repliesAtOnce = Math.min(
    Math.max(1, Math.floor((stateRoom * round.size) / statesPerGroup)),
    Math.floor(room / perGroup) * round.size + Math.floor(inLastGroup),
    round.groups * round.size,
    limits.decodeRows,
  );
  // The fast path takes its whole pool, however little of it is used.
  const cached = costs.path === 'fastGpu' ? room : Math.min(tokens, room);
  const longest = job.promptTokens + replyTokens;
  const bytes =
    cached * costs.kv +
    Math.min(round.groups * statesPerGroup, stateRoom) * costs.state +
    bytesBesideCache(costs, longest, Math.min(tokens, limits.prefillTokens)) +
    logitBytes(repliesAtOnce, planned);
  return { bytes, repliesAtOnce };
}

/** A prompt stays open while its replies go by, a micro-batch at a time. */
function training(round: Round, planned: Planned): { bytes: number; recomputed: number } {
  const { job, costs, limits, replyTokens } = planned;
  const microBatch = Math.max(replyTokens, MICRO_BATCH_STRETCH * limits.batchTokens);
  const open = Math.min(job.promptTokens + microBatch, tokensIn(round, planned));
  const keepsPool =
    costs.path === 'fastGpu' && limits.cacheBytes <= KEPT_POOL_SHARE * limits.tapeBytes;
  const pool = keepsPool ? limits.cacheBytes : 0;
  const kept = pool + samplerTapeBytes(round, planned);
  const tape = Math.min(open * costs.tape, limits.tapeBytes - kept);
  return {
    bytes:
      kept +
      costs.statesInTraining +
      open * costs.leastInTraining +
      tape +
      costs.logitChunks * logitBytes(open, planned),
    recomputed: 1 - tape / (open * costs.tape),
  };
}

/** Refuses what the plan refuses. `settings` are the whole run's, which `job.processes` share out. */
export function estimateMemory(
  job: Job,
  tensors: readonly WeightShape[],
  placement: Placement,
  settings: Settings,
  task: Task,
): MemoryEstimate {
  const [step, ...evaluations] = roundsOf(task, settings, job.processes ?? 1);
  const own = { ...settings, tasksPerStep: step.groups };
  const costs = costsOf(job, tensors, placement, own);
  const limits = planMemory(job, { tensors }, placement, own);
  const planned = { job, costs, limits, replyTokens: settings.sampling.maxNewTokens };

  const played = algorithmOf(settings).source.samples ? [step, ...evaluations] : evaluations;
  const sampled = played.map((round) => sampling(round, planned));
  const samplingBytes = Math.max(
    0,
    ...sampled.map(
      ({ bytes }, at) => bytes + (played[at] === step ? samplerTapeBytes(step, planned) : 0),
    ),
  );
  const trained = training(step, planned);
  const imageFeatures = job.architecture.vision ? limits.featureBytes : 0;
  const budget = budgetOf(job, placement, settings).bytes;
  return {
    budget: Number.isFinite(budget) ? budget : undefined,
    runtime: costs.runtime,
    weights: Math.ceil(costs.weights),
    adapter: Math.ceil(costs.adapter),
    teacher: Math.ceil(costs.teacher),
    imageFeatures,
    sampling: Math.ceil(samplingBytes),
    training: Math.ceil(trained.bytes),
    peak: Math.ceil(costs.fixed + imageFeatures + Math.max(samplingBytes, trained.bytes)),
    repliesAtOnce: Math.max(0, ...sampled.map(({ repliesAtOnce }) => repliesAtOnce)),
    batchTokens: limits.batchTokens,
    recomputed: trained.recomputed,
  };
}

/**
 * A merge between stages runs on the host's CPU, in one process. It holds the model with its
 * adapter and a shard of the result, and then the result whole, to measure its gap.
 */
export function estimateMerge(
  job: Job,
  from: { tensors: readonly WeightShape[]; settings: Settings },
  to: { tensors: readonly WeightShape[]; settings: Settings },
): number {
  const onHost = ({ tensors, settings }: typeof from): Costs =>
    costsOf(
      { ...job, trains: false, teacher: undefined },
      tensors,
      { device: 'cpu', dtype: 'float32' },
      settings,
    );
  const written = onHost({ ...to, settings: { ...to.settings, quantization: undefined } }).weights;
  const [before, after] = [onHost(from), onHost(to)];
  return Math.ceil(
    Math.max(before.fixed + Math.min(SHARD_BYTES, written), after.runtime + after.weights),
  );
}
