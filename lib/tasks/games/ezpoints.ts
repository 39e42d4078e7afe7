import { cardValue, RANKS } from './cards';
import { type Canvas, SIDE } from './drawing/canvas';
import { Game, type Move } from './game';
import { numberActions } from './number-actions';

const GOAL = 12;
const SLOTS = 6;

type Mark = number | '+' | '*' | '=';

const HANDS: string[][] = RANKS.flatMap((a) => RANKS.map((b) => [a, b])).filter((hand) => {
  const [a = 0, b = 0] = hand.map(cardValue);
  return a + b === GOAL || a * b === GOAL;
});

/** RL4VLM's EZPoints (Zhai et al. 2024): write a formula that makes 12 from two cards. */
export class EzPoints extends Game<Mark> {
  readonly actions: Record<string, Mark> = {
    ...numberActions(1, 10),
    ' plus': '+',
    ' times': '*',
    ' equals': '=',
  };
  protected readonly rules =
    'Make 12 from the two cards, using each once. A counts one; J, Q and K count ten. ' +
    'Say the next word of the formula: a number, plus, times, or equals when it is whole.';
  protected readonly question = this.rules;
  private hand: string[] = [];
  private unused: number[] = [];
  private formula: Mark[] = [];
  private slotsUsed = 0;

  bestAction(): Mark {
    const [a = 0, b = 0] = this.hand.map(cardValue);
    if (this.formula.length === 1) return a + b === GOAL ? '+' : '*';
    return this.unused[0] ?? '=';
  }

  protected start(seed: number): void {
    this.hand = HANDS[seed % HANDS.length] as string[];
    this.unused = this.hand.map(cardValue);
    this.formula = [];
    this.slotsUsed = 0;
  }

  protected move(mark: Mark): Move {
    if (this.slotsUsed++ === SLOTS) return { reward: -1, outOfTime: true };
    if (mark === '=')
      return this.makesGoal() ? { reward: 10, end: 'won' } : { reward: -1, end: 'lost' };
    if (typeof mark === 'number') {
      if (!this.unused.includes(mark)) return { reward: -1 };
      this.unused.splice(this.unused.indexOf(mark), 1);
    }
    this.formula.push(mark);
    return { reward: 0 };
  }

  protected describe(): string {
    return `Cards: ${this.hand.join(', ')}. Formula so far: ${this.formula.join(' ') || 'nothing'}.`;
  }

  protected draw(canvas: Canvas): void {
    for (const [index, rank] of this.hand.entries())
      canvas.card(SIDE / 2 + (index - 0.5) * 220, 170, 180, rank);
    canvas.text(SIDE / 2, 410, this.formula.join(''), 10);
  }

  private makesGoal(): boolean {
    const [a, operator, b, ...rest] = this.formula;
    if (typeof a !== 'number' || typeof b !== 'number' || rest.length > 0) return false;
    return (operator === '+' ? a + b : a * b) === GOAL;
  }
}
