// Everything exported here is promised for good.

export { type GigpoOptions, gigpoAdvantages } from './algorithms/gigpo';
export { type GaeOptions, type GaeResult, type GaeStep, gae } from './algorithms/maths/gae';
export { type GroupAdvantageOptions, groupAdvantages } from './algorithms/maths/group-advantages';
export { passAtK } from './algorithms/maths/pass-at-k';
export { type EvaluateOptions, evaluate } from './api/evaluate';
export { type ExportOptions, type ExportResult, exportModel } from './api/export';
export { type TrainOptions, type TrainResult, train } from './api/train';
export type { Config } from './config/schema';
export type {
  AdapterOptions,
  EncodeOptions,
  LoadOptions,
  MergeOptions,
  SampleOptions,
  ScoreOptions,
} from './policy/options';
export { Policy } from './policy/policy';
export { type AlignOptions, alignStepRewards } from './rewards/align';
export { defineReward } from './rewards/define';
export { type StepData, stepData } from './rollout/step-data';
export { type Judgement, judgeMachine } from './tasks/machines/judge';
export type { JudgeOptions } from './tasks/machines/options';
export type { Evaluation } from './train/evaluation';
export type { Change, Greedy } from './train/greedy';
export type { StepReport } from './train/step-report';
export { Trainer } from './train/trainer';
export type {
  Action,
  Agent,
  AgentInput,
  AnchorOf,
  EpisodeContext,
  OpenAiTool,
  ScriptedPolicy,
  SimulatedUser,
  Tool,
  View,
} from './types/agent';
export type { Env, EnvFactory, Observation, StepResult } from './types/env';
export type { Credit, EndReason, Episode, Turn as EpisodeStep } from './types/episode';
export { InputError } from './types/errors';
export type {
  AdvantageFunction,
  Loss,
  LossBatch,
  LossResult,
  Member,
} from './types/loss-and-advantage';
export type {
  GivenPart as ContentPart,
  GivenToolCall as ToolCall,
  ImageSource,
  Message,
  Pixels,
  ToolParser,
  ToolSchema,
} from './types/message';
export type { ActivityProgress, DownloadProgress } from './types/notices';
export type {
  BatchReward,
  BatchRewardInput,
  EvaluateResult,
  MetricResult,
  PointwiseReward,
  RewardInput,
  StepOutput,
} from './types/reward';
export type { Rendering, Replay, TaskCommand, TaskPlugIn } from './types/task-plug-in';
export type { Prompt, Sample, Scores, Sequence, StopReason, TokenMask } from './types/tokens';
