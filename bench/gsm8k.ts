/**
 * Trains the gsm8k recipe, and compares its greedy replies to the test problems before and after.
 * It resumes from `--out`, where it also keeps those replies. `--steps` and `--problems` make a short trial.
 *
 *   npm run bench:gsm8k -- [--recipe NAME | FILE] [--copies FOLDER] [--out FOLDER] [--seed N] [--steps N] [--problems N]
 */

import fs from 'node:fs';
import path from 'node:path';
import { parseArgs } from 'node:util';
import { type Episode, evaluate, train } from '../lib';
import { mean } from '../lib/algorithms/maths/statistics';
import { finalAnswer } from '../lib/rewards/answers';
import { type Change, changeOf } from '../lib/train/greedy';
import { describeHost, describePoints, points, printTable, runBenchmark } from './harness';
import { publicFile } from './public-data';

const GOAL = { gain: 0.05, minutes: 120, problems: 1319 };

const { values } = parseArgs({
  options: {
    recipe: { type: 'string', default: 'gsm8k' },
    copies: { type: 'string' },
    out: { type: 'string', default: 'runs/bench-gsm8k' },
    seed: { type: 'string', default: '1' },
    steps: { type: 'string' },
    problems: { type: 'string', default: String(GOAL.problems) },
  },
});

interface Reply {
  text: string;
  truth: number;
  tokens: number;
  isRight: boolean;
  isCutOff: boolean;
}

const numbersIn = (text: string): number[] =>
  (text.match(/\d+(,\d{3})*(\.\d+)?/g) ?? []).map((each) => Number(each.replaceAll(',', '')));

function replyOf({ steps: [turn], row, outcome, error }: Episode): Reply {
  if (!turn || !outcome) throw new Error(`A problem was not scored: ${error}`);
  const { text, tokens, stopReason } = turn.sample;
  return {
    text,
    truth: numbersIn(finalAnswer(String(row?.groundTruth)).text)[0] as number,
    tokens: tokens.length,
    isRight: outcome.success === true,
    isCutOff: stopReason === 'length',
  };
}

async function greedyReplies(source: string, name: string, overrides: object): Promise<Reply[]> {
  const file = path.join(values.out, `${name}-on-${values.problems}.json`);
  if (!fs.existsSync(file)) {
    console.error(`Evaluating ${source}`);
    const replies: Reply[] = [];
    await evaluate(source, {
      overrides: { ...overrides, 'evaluation.tasks': Number(values.problems) },
      onEpisode: (episode) => replies.push(replyOf(episode)),
    });
    fs.mkdirSync(values.out, { recursive: true });
    fs.writeFileSync(`${file}.partial`, JSON.stringify(replies, null, 1));
    fs.renameSync(`${file}.partial`, file);
  }
  return JSON.parse(fs.readFileSync(file, 'utf8'));
}

/** The reward reads only the last number, so it fails "96 people in 2 days". This forgives that. */
function concludesRightly({ text, truth, isRight }: Reply): boolean {
  const lastLine = text.split('\n').findLast((line) => /\d/.test(line)) ?? '';
  return isRight || numbersIn(lastLine).includes(truth);
}

runBenchmark(async () => {
  console.log(await describeHost());
  const { recipe, copies, seed, steps } = values;
  const data = {
    'task.data': await publicFile('gsm8k', 'train.jsonl', copies),
    'evaluation.data': await publicFile('gsm8k', 'test.jsonl', copies),
  };
  const stem = path.parse(recipe).name;
  const before = await greedyReplies(recipe, `${stem}-before`, data);
  const name = `${stem}-seed-${seed}`;
  const run = await train(recipe, {
    out: path.join(values.out, name),
    resume: true,
    overrides: {
      ...data,
      seed: Number(seed),
      'evaluation.tasks': 0,
      ...(steps && { steps: Number(steps) }),
    },
    onStep: ({ step, reward, seconds }) =>
      console.error(`Step ${step}: reward ${reward.toFixed(2)}, ${seconds.toFixed(0)} s`),
  });
  const after = await greedyReplies(run.out, `${name}-step-${run.steps}`, {});

  const changeBy = (
    judge: (reply: Reply, problem: number) => boolean | undefined,
  ): Change | undefined => {
    const scores = (replies: Reply[]): (number | undefined)[] =>
      replies.map(judge).map((verdict) => (verdict === undefined ? verdict : Number(verdict)));
    return changeOf('successRate', scores(before), scores(after));
  };
  const strict = changeBy(({ isRight }) => isRight) as Change;
  const lenient = changeBy(concludesRightly) as Change;
  const finished = changeBy((reply, at) =>
    before[at]?.isCutOff || after[at]?.isCutOff ? undefined : concludesRightly(reply),
  );
  const cellsOf = (change?: Change): (string | number)[] =>
    change
      ? [
          change.tasks,
          `${points(change.before)}%`,
          `${points(change.after)}%`,
          describePoints(change.difference, change.interval),
        ]
      : [0];
  printTable([
    ['Counted as right', 'Problems', 'Before', 'After', 'Gain in points (paired 95% interval)'],
    ['The last number is right', ...cellsOf(strict)],
    ['The last line with a number holds the right one', ...cellsOf(lenient)],
    ['The same, where neither reply was cut off', ...cellsOf(finished)],
  ]);
  const lengths = [before, after].map((replies) =>
    mean(replies.map(({ tokens }) => tokens)).toFixed(0),
  );
  console.log(
    `Of the gain, ${points(strict.difference - lenient.difference)} points are only the answer's format.`,
    `Replies went from ${lengths.join(' to ')} tokens. The ${run.steps} steps took ${(run.seconds / 60).toFixed(1)} minutes.`,
    `Goal: ${points(GOAL.gain)} points on all ${GOAL.problems} problems, in ${GOAL.minutes} minutes.`,
  );
  return (
    strict.tasks === GOAL.problems &&
    strict.difference >= GOAL.gain &&
    strict.interval[0] > 0 &&
    run.seconds <= 60 * GOAL.minutes
  );
});
