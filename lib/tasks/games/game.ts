import { z } from 'zod';
import { validate } from '../../config/validate';
import { deriveSeed } from '../../policy/seeds';
import type { Env, Observation, StepResult } from '../../types/env';
import { Canvas } from './drawing/canvas';

const optionsSchema = z.strictObject({
  observation: z.enum(['text', 'image', 'blank']).default('text'),
  rewards: z.enum(['shaped', 'success', 'none']).default('shaped'),
});

export interface Move {
  reward: number;
  /** How the game ended, if it did. */
  end?: 'won' | 'lost';
  outOfTime?: boolean;
}

/** What the built-in games share. In an image, the state is in the image alone. */
export abstract class Game<Action> implements Env<Action> {
  abstract readonly actions: Readonly<Record<string, Action>>;
  protected abstract readonly rules: string;
  /** Comes before the image, so that every state shares it. */
  protected abstract readonly question: string;
  private readonly options: z.output<typeof optionsSchema>;
  private seed = 0;
  private draws = 0;

  constructor(options: unknown = {}) {
    this.options = validate(optionsSchema, options, 'task.options');
  }

  reset({ seed }: { seed: number }): Observation {
    this.seed = seed;
    this.draws = 0;
    this.start(seed);
    return this.observe();
  }

  step(action: Action): StepResult {
    const { reward, end, outOfTime = false } = this.move(action);
    const rewards = { shaped: reward, success: Number(end === 'won'), none: 0 };
    return {
      observation: this.observe(),
      reward: rewards[this.options.rewards],
      terminated: end !== undefined,
      truncated: end === undefined && outOfTime,
      info: { success: end === 'won', anchor: this.anchor() },
    };
  }

  /** Equal for equal states, however they were reached and however they are shown. */
  anchor(): string {
    return this.describe();
  }

  /** What a scripted optimal player does now. */
  abstract bestAction(): Action;

  demonstrate(): string {
    const best = this.bestAction();
    return Object.keys(this.actions).find((text) => this.actions[text] === best) as string;
  }

  protected abstract start(seed: number): void;
  protected abstract move(action: Action): Move;
  protected abstract describe(): string;
  protected abstract draw(canvas: Canvas): void;

  /** The episode's next random number, from 0 to `count` - 1. */
  protected random(count: number): number {
    return deriveSeed('game', this.seed, this.draws++) % count;
  }

  private observe(): Observation {
    if (this.options.observation === 'text') {
      return [
        { role: 'system', content: this.rules },
        { role: 'user', content: this.describe() },
      ];
    }
    const image = new Canvas();
    // A blank image is the control: a policy that reads the image falls back to chance.
    if (this.options.observation === 'image') this.draw(image);
    return [
      {
        role: 'user',
        content: [
          { type: 'text', text: this.question },
          { type: 'image', image },
        ],
      },
    ];
  }
}
