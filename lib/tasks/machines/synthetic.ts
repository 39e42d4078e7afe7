/** Cold-start data: seeded, synthetic machines that are valid and do something. */

import { setImmediate as breathe } from 'node:timers/promises';
import { groupBy } from '../../algorithms/maths/statistics';
import { InputError } from '../../types/errors';
import { type Dice, type Draft, diceFor, randomDraft } from './designs';
import { judgeReply } from './judge';
import type { MachineOptions } from './options';
import { goalsOf } from './prompt';

interface Example extends Draft {
  score: number;
}

const MOST_TRIES = 1500;
const LEAST_SCORE = 0.5;
/** Each quarter of the range of scores has this share of the rows. Few are good, so that RL has room. */
const SHARES = [45, 45, 8, 2];

async function tryDesigns(tries: number, dice: Dice, options: MachineOptions): Promise<Example[]> {
  const examples = new Map<string, Example>();
  for (let left = tries; left > 0; left--) {
    const draft = randomDraft(options.task, dice);
    const json = JSON.stringify(draft.machine);
    if (examples.has(json)) continue;
    const { score } = await judgeReply(json, options);
    examples.set(json, { ...draft, score });
    await breathe();
  }
  return [...examples.values()].filter(({ score }) => score >= LEAST_SCORE);
}

/** Rows of `{ prompt, cot, machine, score }`. */
export async function syntheticRows(
  { count, seed }: { count: number; seed: number },
  options: MachineOptions,
): Promise<object[]> {
  const dice = diceFor('machines', seed);
  const examples = await tryDesigns(Math.min(MOST_TRIES, count + 20), dice, options);
  if (examples.length === 0)
    throw new InputError(
      `task.data: no synthetic ${options.task} works with these task.reward.options. Allow more blocks, or give a data file.`,
    );
  const best = Math.max(...examples.map(({ score }) => score));
  const bands = groupBy(examples, ({ score }) => Math.ceil((SHARES.length * score) / best) - 1);
  const tickets = [...bands].flatMap(([band, members]) =>
    Array<Example[]>(SHARES[band] ?? 1).fill(members),
  );
  const pick = <Item>(items: readonly Item[]): Item => items[dice(items.length)] as Item;
  const goals = goalsOf(options.task);
  return Array.from({ length: count }, () => ({ prompt: pick(goals), ...pick(pick(tickets)) }));
}
