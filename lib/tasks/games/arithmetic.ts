import { type Canvas, SIDE } from './drawing/canvas';
import { Game, type Move } from './game';
import { numberActions } from './number-actions';

const OPERATIONS = 4;

/** One choice, after more steps of arithmetic than a small model can take without writing them down. */
export class Arithmetic extends Game<number> {
  readonly actions = numberActions(0, 9);
  protected readonly rules = 'Work out the result. Answer with a word.';
  protected readonly question = this.rules;
  private steps: { from: number; term: string; to: number }[] = [];

  bestAction(): number {
    return this.steps.at(-1)?.to as number;
  }

  /** One equation for each step, and then the choice. */
  override demonstrate(): string {
    const equations = this.steps.map(({ from, term, to }) => `${from}${term}=${to}`);
    return equations.join(',') + super.demonstrate();
  }

  /** Every total is one digit, so that each digit of a thought matters to the choice. */
  protected start(): void {
    let to = this.random(10);
    this.steps = Array.from({ length: OPERATIONS }, () => {
      const from = to;
      to = (from + 1 + this.random(9)) % 10;
      return { from, term: `${to < from ? '-' : '+'}${Math.abs(to - from)}`, to };
    });
  }

  protected move(digit: number): Move {
    return digit === this.bestAction() ? { reward: 1, end: 'won' } : { reward: 0, end: 'lost' };
  }

  protected describe(): string {
    return [this.steps[0]?.from, ...this.steps.map(({ term }) => term)].join('');
  }

  protected draw(canvas: Canvas): void {
    canvas.text(SIDE / 2, SIDE / 2, this.describe(), 8);
  }
}
