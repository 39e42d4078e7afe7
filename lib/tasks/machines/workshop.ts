/** Design, simulate, revise: an environment in which the model sees how its machine did, and may change it. */

import { z } from 'zod';
import { validate } from '../../config/validate';
import { afterReasoning } from '../../policy/chat/reasoning';
import type { Env, Observation, StepResult } from '../../types/env';
import { InputError } from '../../types/errors';
import { type Dice, diceFor, randomDraft } from './designs';
import { judgeReply } from './judge';
import { type MachineOptions, machineOptions } from './options';
import { goalsOf, machineReply, machineRules } from './prompt';
import { Unstable } from './simulate';
import { fencedIn, spellTree, treeInReply } from './tree';

const KEEP = 'Keep it.';
const KEEPS = /^\W*keep\b/i;
/** Of a machine that is not valid, only so much is shown again. */
const MOST_SHOWN_CHARACTERS = 10_000;
/** How many random designs the expert simulates in its search for a first machine, and for a better one. */
const EXPERT_TRIES = { first: 200, better: 2 };

const ownOptions = z.looseObject({ rounds: z.int().min(1).max(100).default(3) });

interface Attempt {
  /** A valid one has one spelling, so that equal machines give equal prompts and anchors. */
  machine: string;
  score: number;
  verdict: string;
}

async function attempt(reply: string, options: MachineOptions): Promise<Attempt> {
  const asWritten = (reason: string): Attempt => {
    const shown = [...(fencedIn(reply) ?? reply)].slice(0, MOST_SHOWN_CHARACTERS).join('');
    return { machine: machineReply('', shown), score: 0, verdict: `It is not valid. ${reason}` };
  };
  try {
    const { valid, score, reason, overloaded } = await judgeReply(reply, options);
    if (!valid) return asWritten(reason);
    const strain = overloaded.length > 0 ? ` Overloaded blocks: ${overloaded.join(', ')}.` : '';
    const machine = machineReply('', spellTree(treeInReply(reply)));
    return { machine, score, verdict: `${reason} Its score is ${score.toFixed(1)}.${strain}` };
  } catch (error) {
    if (error instanceof Unstable) return asWritten(error.message);
    throw error;
  }
}

/** Each turn earns the change in the score, so an episode's return is the score of its last machine. */
export default class Workshop implements Env {
  private readonly options: MachineOptions;
  private readonly rounds: number;
  private dice: Dice = diceFor();
  private goal = '';
  private roundsLeft = 0;
  private latest?: Attempt;

  constructor(given: unknown = {}) {
    const { rounds, ...options } = validate(ownOptions, given, 'task.options');
    this.options = machineOptions(options, 'task.options');
    this.rounds = rounds;
  }

  reset({ seed }: { seed: number }): Observation {
    const goals = goalsOf(this.options.task);
    this.dice = diceFor('workshop', seed);
    this.goal = goals[this.dice(goals.length)] as string;
    this.roundsLeft = this.rounds;
    this.latest = undefined;
    return this.observe();
  }

  async step(turn: string): Promise<StepResult> {
    const reply = afterReasoning(turn);
    const conclusion = reply.split('</cot>').at(-1) as string;
    if (this.latest && fencedIn(reply) === undefined && KEEPS.test(conclusion))
      return { reward: 0, terminated: true };
    const before = this.latest?.score ?? 0;
    this.latest = await attempt(reply, this.options);
    const terminated = --this.roundsLeft === 0;
    return { observation: this.observe(), reward: this.latest.score - before, terminated };
  }

  anchor(): unknown {
    return [this.roundsLeft, this.latest?.machine];
  }

  /** A weak player, so that RL has room: it takes the first random design that does better, or else keeps its machine. */
  async demonstrate(): Promise<string> {
    const { latest, options } = this;
    for (let left = EXPERT_TRIES[latest ? 'better' : 'first']; left > 0; left--) {
      const { cot, machine } = randomDraft(options.task, this.dice);
      const reply = machineReply(cot, machine);
      if ((await attempt(reply, options)).score > (latest?.score ?? 0)) return reply;
    }
    if (latest) return KEEP;
    throw new InputError(
      `No random ${options.task} works with these task.options. Allow more blocks.`,
    );
  }

  private observe(): Observation {
    const content = [this.goal, ...(this.latest ? this.feedback(this.latest) : [])].join('\n');
    return [
      { role: 'system', content: machineRules(this.options) },
      { role: 'user', content },
    ];
  }

  private feedback({ machine, verdict }: Attempt): string[] {
    return [
      'Your machine:',
      machine,
      verdict,
      `Tries left: ${this.roundsLeft}. Only your last machine counts. Give a better one in full, or answer "${KEEP}"`,
    ];
  }
}
