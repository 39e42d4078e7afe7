/** What both sides of the speed benchmark are asked to do. */
export interface Workload {
  model: string;
  threads: number;
  rank: number;
  prompts: number[][];
  /** By prompt: what the forward and backward pass scores. Sampling draws as many, as long. */
  replies: number[][][];
}

/** One side's answer to one round. */
export interface Round {
  sampleSeconds: number;
  trainSeconds: number;
  peakBytes: number;
  setup: string;
}

/** What both sides of the vision benchmark are asked to do. */
export interface VisionWorkload {
  model: string;
  threads: number;
  dtype: string;
  question: string;
  replyTokens: number;
  /** The picture files of each PPO update. */
  updates: string[][];
}

export interface Update {
  seconds: number;
  peakBytes: number;
  setup: string;
}
