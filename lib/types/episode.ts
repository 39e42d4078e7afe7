import type { Prompt, Sample } from './tokens';

/** One step of an environment: what the model saw, what it wrote, and what that earned. */
export interface EpisodeStep {
  readonly prompt: Prompt;
  readonly sample: Sample;
  readonly reward: number;
}

/** An episode, or the part of one that was played with the present weights. */
export interface Episode {
  readonly steps: readonly EpisodeStep[];
  readonly terminated: boolean;
  /** What followed the last step. Needed unless `terminated`, to value what was cut off. */
  readonly next?: Prompt;
  /** Present once the episode is over. It covers earlier parts too. */
  readonly outcome?: Outcome;
}

export interface Outcome {
  /** The sum of the rewards, undiscounted. */
  readonly reward: number;
  readonly length: number;
  readonly success?: boolean;
}
