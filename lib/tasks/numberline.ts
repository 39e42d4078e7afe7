import { z } from 'zod';
import { validate } from '../config/validate';
import type { Env, Observation, StepResult } from '../types/env';

const PLACES = 6;
const MAX_MOVES = 10;
const RULES =
  'You stand on a number line. Reach the target: answer left to go down by one, or right to go up by one.';

const optionsSchema = z.strictObject({ observation: z.literal('text').default('text') });

/** RL4VLM's NumberLine (Zhai et al. 2024): walk from one of the numbers 0 to 5 to another. */
export class NumberLine implements Env<number> {
  readonly actions = { ' left': -1, ' right': 1 };
  private position = 0;
  private target = 0;
  private moves = 0;

  constructor(options: unknown = {}) {
    validate(optionsSchema, options, 'task.options');
  }

  /** Any 30 seeds in a row give each of the 30 starts once. */
  reset({ seed }: { seed: number }): Observation {
    const start = seed % (PLACES * (PLACES - 1));
    this.position = start % PLACES;
    this.target = (this.position + 1 + Math.floor(start / PLACES)) % PLACES;
    this.moves = 0;
    return this.observe();
  }

  step(move: number): StepResult {
    const distance = (): number => Math.abs(this.target - this.position);
    const before = distance();
    this.position = Math.min(PLACES - 1, Math.max(0, this.position + move));
    this.moves += 1;
    const success = distance() === 0;
    const penalty = distance() < before ? 0 : -1;
    return {
      observation: this.observe(),
      reward: success ? 1 : penalty,
      terminated: success,
      truncated: !success && this.moves >= MAX_MOVES,
      info: { success },
    };
  }

  private observe(): Observation {
    return [
      { role: 'system', content: RULES },
      { role: 'user', content: `Position: ${this.position}. Target: ${this.target}.` },
    ];
  }
}
