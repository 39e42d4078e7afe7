import type { Env, StepResult } from 'thoughtloop';

/** A game of one step: say whether the first of two digits is the larger. */
export default class Compare implements Env {
  readonly actions: [yes: string, no: string];
  private right = '';

  /** The options are the config's `task.options`. */
  constructor({ answers = [' yes', ' no'] }: { answers?: [string, string] }) {
    this.actions = answers;
  }

  reset({ seed }: { seed: number }): string {
    const first = seed % 10;
    const second = (first + 1 + (Math.floor(seed / 10) % 9)) % 10;
    this.right = this.actions[first > second ? 0 : 1];
    return `Is ${first} larger than ${second}?`;
  }

  step(answer: string): StepResult {
    const success = answer === this.right;
    return { reward: success ? 1 : -1, terminated: true, info: { success } };
  }
}
