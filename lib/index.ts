// Everything exported here is promised for good.

export { type GaeOptions, type GaeResult, type GaeStep, gae } from './algorithms/gae';
export { passAtK } from './algorithms/pass-at-k';
export { type EvaluateOptions, evaluate } from './api/evaluate';
export { type TrainOptions, type TrainResult, train } from './api/train';
export type { Config } from './config/schema';
export type { DownloadProgress } from './policy/model-files';
export type { AdapterOptions, LoadOptions, SampleOptions, ScoreOptions } from './policy/options';
export { Policy } from './policy/policy';
export type { Evaluation } from './train/evaluation';
export type { StepReport } from './train/step-report';
export { Trainer } from './train/trainer';
export type { Env, EnvFactory, Observation, StepResult } from './types/env';
export type { Episode, EpisodeStep } from './types/episode';
export { InputError } from './types/errors';
export type { ContentPart, ImageSource, Message, Pixels } from './types/message';
export type { Prompt, Sample, Scores, Sequence, StopReason, TokenMask } from './types/tokens';
