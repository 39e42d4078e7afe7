import { sum } from '../../algorithms/maths/statistics';
import { type Canvas, SIDE } from './drawing/canvas';
import { Game, type Move } from './game';
import { numberActions } from './number-actions';

const OPERATIONS = 3;

const signed = (term: number): string => `${term < 0 ? '-' : '+'}${Math.abs(term)}`;

/** One choice, after more steps of arithmetic than a small model can take without writing them down. */
export class Arithmetic extends Game<number> {
  readonly actions = numberActions(0, 9);
  protected readonly rules = 'Work out the result. Answer with its last digit, as a word.';
  protected readonly question = this.rules;
  private first = 0;
  private terms: number[] = [];

  bestAction(): number {
    return (this.first + sum(this.terms)) % 10;
  }

  /** One equation for each step, and then the choice. */
  override demonstrate(): string {
    const equations = this.terms.map((term, step) => {
      const total = this.first + sum(this.terms.slice(0, step));
      return `${total}${signed(term)}=${total + term}`;
    });
    return equations.join(',') + super.demonstrate();
  }

  /** Every total has two digits. */
  protected start(): void {
    this.first = 37 + this.random(36);
    this.terms = Array.from(
      { length: OPERATIONS },
      () => (1 + this.random(9)) * (this.random(2) ? 1 : -1),
    );
  }

  protected move(digit: number): Move {
    return digit === this.bestAction() ? { reward: 1, end: 'won' } : { reward: 0, end: 'lost' };
  }

  protected describe(): string {
    return this.first + this.terms.map(signed).join('');
  }

  protected draw(canvas: Canvas): void {
    canvas.text(SIDE / 2, SIDE / 2, this.describe(), 8);
  }
}
