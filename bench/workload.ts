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
