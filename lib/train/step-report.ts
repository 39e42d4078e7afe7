import { mean, sum } from '../algorithms/statistics';
import type { Episode, Outcome } from '../types/episode';

/** Means over the step's minibatches, unless said otherwise. */
export interface UpdateReport {
  loss: number;
  policyLoss: number;
  valueLoss: number;
  /** Before clipping, as is the next. */
  gradNorm: number;
  valueGradNorm: number;
  /** How far the policy has moved from the one that sampled. */
  approxKl: number;
  clipFraction: number;
  /** The largest gap between a sampled and a recomputed log-prob, before the first update. */
  logProbGap: number;
  /** How many minibatches changed the weights. */
  updates: number;
  /** How many were dropped because their gradient was not finite. */
  skippedUpdates: number;
}

export interface RolloutReport {
  /** The mean reward of a step of the environment. */
  reward: number;
  /** The highest of those rewards less the lowest. */
  rewardRange: number;
  /** How many episodes ended. The next two are over those, and absent if there were none. */
  episodes: number;
  episodeReward?: number;
  successRate?: number;
  /** Tokens in a reply. */
  replyLength: number;
  entropy: number;
}

/** One line of metrics.jsonl. */
export interface StepReport extends RolloutReport, UpdateReport {
  /** From 1. */
  step: number;
  /** The time that the step took, and the part of it that went on collecting. */
  seconds: number;
  collectSeconds: number;
}

/** An episode that says nothing counts as a failure, if any other says something. */
export function successRate(outcomes: readonly Outcome[]): number | undefined {
  if (outcomes.every(({ success }) => success === undefined)) return undefined;
  return mean(outcomes.map(({ success }) => Number(success === true)));
}

/** A caller's episode may bring no outcome. If it is terminated, it is taken to be whole. */
function outcomeOf({ outcome, terminated, steps }: Episode): Outcome[] {
  if (outcome) return [outcome];
  return terminated
    ? [{ reward: sum(steps.map(({ reward }) => reward)), length: steps.length }]
    : [];
}

export function describeRollout(episodes: readonly Episode[]): RolloutReport {
  const steps = episodes.flatMap((episode) => episode.steps);
  const rewards = steps.map(({ reward }) => reward).sort((a, b) => a - b);
  const outcomes = episodes.flatMap(outcomeOf);
  return {
    reward: mean(rewards),
    rewardRange: (rewards.at(-1) as number) - (rewards[0] as number),
    episodes: outcomes.length,
    episodeReward: outcomes.length > 0 ? mean(outcomes.map(({ reward }) => reward)) : undefined,
    successRate: successRate(outcomes),
    replyLength: mean(steps.map(({ sample }) => sample.tokens.length)),
    entropy: mean(steps.flatMap(({ sample }) => [...sample.entropy])),
  };
}
