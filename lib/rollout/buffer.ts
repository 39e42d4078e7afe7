import type { TokenTargets } from '../algorithms/loss';
import { type GaeArrays, STEP_END } from '../native/types';
import type { Episode, EpisodeStep } from '../types/episode';
import type { Sequence } from '../types/tokens';

/**
 * A rollout at its three levels: episodes, their steps, and the steps' tokens. Each per-token
 * quantity is one flat array, in which a step is a range. Training shuffles whole steps.
 */
export class RolloutBuffer {
  /** One for each step. */
  readonly sequences: readonly Sequence[];
  readonly tokens: TokenTargets;
  private readonly steps: readonly EpisodeStep[];
  private readonly starts: Int32Array;

  /** A step's last token is its action and weighs 1; those before it weigh `thoughtWeight`. */
  constructor(
    private readonly episodes: readonly Episode[],
    thoughtWeight: number,
  ) {
    this.steps = episodes.flatMap(({ steps }) => steps);
    this.sequences = this.steps.map(({ prompt, sample: { tokens, mask } }) => ({
      prompt,
      tokens,
      mask,
    }));
    this.starts = new Int32Array(this.steps.length + 1);
    let count = 0;
    for (const [index, { sample }] of this.steps.entries()) {
      count += sample.tokens.length;
      this.starts[index + 1] = count;
    }
    const column = (): Float64Array => new Float64Array(count);
    this.tokens = {
      oldLogProbs: column(),
      oldValues: column(),
      advantages: column(),
      returns: column(),
      weights: column(),
    };
    for (const [index, { sample }] of this.steps.entries()) {
      this.of(index, 'oldLogProbs').set(sample.logProbs);
      this.of(index, 'oldValues').set(sample.values);
      // A reply in free text acts as a whole.
      const weight = sample.stopReason === 'action' ? thoughtWeight : 1;
      this.of(index, 'weights').fill(weight).fill(1, -1);
    }
  }

  /** A view of one step's tokens. */
  of(step: number, column: keyof TokenTargets): Float64Array {
    return this.tokens[column].subarray(this.starts[step], this.starts[step + 1]);
  }

  /** Copies of some steps' tokens, in the order given. */
  gather(steps: readonly number[]): TokenTargets {
    const column = (name: keyof TokenTargets): Float64Array =>
      Float64Array.from(steps.flatMap((step) => [...this.of(step, name)]));
    return {
      oldLogProbs: column('oldLogProbs'),
      oldValues: column('oldValues'),
      advantages: column('advantages'),
      returns: column('returns'),
      weights: column('weights'),
    };
  }

  /** As the sampler gave them, even if `oldLogProbs` have been computed again. */
  sampledLogProbs(steps: readonly number[]): number[] {
    return steps.flatMap((step) => [...(this.steps[step] as EpisodeStep).sample.logProbs]);
  }

  /** `nextValues` has the value of `next` for each episode that is not terminated, in order. */
  gaeArrays(nextValues: ArrayLike<number>): GaeArrays {
    const ends = new Uint8Array(this.steps.length).fill(STEP_END.continues);
    const bootstraps = new Float64Array(this.steps.length);
    let last = -1;
    let cut = 0;
    for (const { steps, terminated } of this.episodes) {
      last += steps.length;
      ends[last] = terminated ? STEP_END.terminated : STEP_END.cut;
      if (!terminated) bootstraps[last] = nextValues[cut++] as number;
    }
    return {
      values: this.tokens.oldValues,
      lengths: Int32Array.from(this.steps, ({ sample }) => sample.tokens.length),
      rewards: Float64Array.from(this.steps, ({ reward }) => reward),
      ends,
      bootstraps,
    };
  }
}
