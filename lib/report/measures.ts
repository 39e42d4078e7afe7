/** Which numbers of the logs are shown, and under what titles. */

import type { LoggedEvaluation } from '../train/evaluation';
import type { Judgements, StepReport } from '../train/step-report';

export type Measure<Line> = [title: string, key: keyof Line, isShare?: boolean];

const JUDGEMENT_MEASURES: Measure<Judgements>[] = [
  ['Success', 'successRate', true],
  ['Valid replies', 'validityRate', true],
];

export const SUPERVISED_MEASURES: Measure<StepReport>[] = [
  ['Loss', 'loss'],
  ['Gradient norm', 'gradNorm'],
  ['Learning rate', 'learningRate'],
];

export const RL_MEASURES: Measure<StepReport>[] = [
  ['Reward', 'reward'],
  ...JUDGEMENT_MEASURES,
  ['KL to the reference', 'kl'],
  ['KL of an update', 'approxKl'],
  ['Entropy', 'entropy'],
  ['Tokens in a reply', 'replyLength'],
  ['Turns in an episode', 'turns'],
  ['Clip fraction', 'clipFraction', true],
  ['Flat groups', 'flatGroups', true],
  ['Gradient norm', 'gradNorm'],
];

export const EVALUATION_MEASURES: Measure<LoggedEvaluation>[] = [
  ['Mean reward', 'meanReward'],
  ...JUDGEMENT_MEASURES,
  ['Validation loss', 'validationLoss'],
];

/** The first and the last. */
export const endsOf = <Item>(items: readonly Item[]): Item[] =>
  items.filter((_, index) => index === 0 || index === items.length - 1);
