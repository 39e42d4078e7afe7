/**
 * Trains game recipes on a seed that they were not tuned on, and judges them greedily.
 * It resumes from `--out`, where it also draws the curves of the RL stages.
 *
 *   npm run bench:games -- [--out FOLDER] [--seed N] [recipe ...]
 */

import path from 'node:path';
import { parseArgs } from 'node:util';
import { evaluate } from '../lib';
import { evaluationStarts } from '../lib/rollout/starts';
import { Blackjack } from '../lib/tasks/games/blackjack';
import { type Change, changeOf, type Greedy, scoresOf } from '../lib/train/greedy';
import { type Curve, writeCurves } from './curves';
import {
  describeGreedy,
  describeHost,
  describePoints,
  points,
  printTable,
  runBenchmark,
} from './harness';
import { type Trained, trainOrResume } from './study';

const MOST_MINUTES = 20;
const LEAST_GAIN = 0.15;
const BLACKJACK = { deals: 10_000, mostBehind: 0.02 };

type Goal = (run: Trained) => Promise<boolean>;

const reaches =
  (share: number): Goal =>
  async ({ change }) =>
    change.after >= share && change.difference >= LEAST_GAIN;

function bestPlayWins(seed: number): boolean {
  const game = new Blackjack();
  game.reset({ seed });
  for (;;) {
    const { terminated, info } = game.step(game.bestAction());
    if (terminated) return info?.success === true;
  }
}

/** Luck decides most deals, so the model and the best play get the same ones. */
const nearsBestPlay: Goal = async ({ out }) => {
  const { greedy } = await evaluate(out, { overrides: { 'evaluation.tasks': BLACKJACK.deals } });
  const { before, after, difference, interval } = changeOf(
    'successRate',
    evaluationStarts(undefined, BLACKJACK.deals).map(({ seed }) => Number(bestPlayWins(seed))),
    scoresOf(greedy as Greedy, 'successRate'),
  ) as Change;
  console.log(
    `Blackjack: the model wins ${points(after)}% of ${BLACKJACK.deals} deals, and the best play ${points(before)}%.`,
    `The difference in points is ${describePoints(difference, interval)}.`,
  );
  return difference >= -BLACKJACK.mostBehind;
};

/** The recipes for images have none. */
const GOALS: Record<string, Goal> = {
  'ezpoints-text': reaches(0.9),
  'blackjack-text': nearsBestPlay,
  'frozenlake-text': reaches(0.8),
  'sokoban-text': reaches(0.6),
};

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    out: { type: 'string', default: 'runs/bench-games' },
    seed: { type: 'string', default: '12' },
  },
});

runBenchmark(async () => {
  console.log(await describeHost());
  const seed = Number(values.seed);
  const rows = [['Recipe', 'Before RL', 'After RL', 'Gain in points', 'Minutes', 'Goal']];
  const curves: Record<string, Curve> = {};
  let met = true;
  for (const recipe of positionals.length > 0 ? positionals : Object.keys(GOALS)) {
    const run = await trainOrResume(recipe, path.join(values.out, `${recipe}-${seed}`), { seed });
    const goal = GOALS[recipe];
    const isMet = !goal || ((await goal(run)) && run.minutes <= MOST_MINUTES);
    met &&= isMet;
    rows.push([
      recipe,
      describeGreedy(run.before?.greedy),
      describeGreedy(run.after?.greedy),
      describePoints(run.change.difference, run.change.interval),
      run.minutes.toFixed(1),
      goal ? (isMet ? 'Met' : 'Missed') : 'None',
    ]);
    curves[recipe] = run.curve.map(([step, share]) => [(100 * step) / run.steps, share]);
  }
  printTable(rows);
  writeCurves(path.join(values.out, 'games.svg'), 'Per cent of the RL steps', curves);
  return met;
});
