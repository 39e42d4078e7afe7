/**
 * Trains the agent of examples/sql-agent, and then runs the same file against `serve`. Both are judged
 * greedily on kinds of question that training never saw. It resumes from `--out`.
 *
 *   npm run bench:sql-agent -- [--out FOLDER] [--seed N] [key=value ...]
 */

import fs from 'node:fs';
import path from 'node:path';
import { parseArgs } from 'node:util';
import answer from '../examples/sql-agent/agent';
import { isRight, type Question } from '../examples/sql-agent/reward';
import { train } from '../lib';
import { mean } from '../lib/algorithms/maths/statistics';
import { serve } from '../lib/api/serve';
import { parseOverrides } from '../lib/cli/overrides';
import { readSavedConfig } from '../lib/runs/run-folder';
import {
  describeGreedy,
  describeHost,
  describePoints,
  points,
  printTable,
  runBenchmark,
} from './harness';

const GOAL = { gain: 0.25, minutes: 30 };

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    out: { type: 'string', default: 'runs/bench-sql-agent' },
    seed: { type: 'string', default: '2' },
  },
});

async function successWhenServed(run: string): Promise<number> {
  const { sampling, evaluation } = readSavedConfig(run);
  const rows: (Question & { ground_truth: string | number })[] = fs
    .readFileSync(evaluation.data as string, 'utf8')
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line));
  const overrides = { 'sampling.temperature': 0, 'sampling.maxNewTokens': sampling.maxNewTokens };
  await using serving = await serve(run, { overrides });
  const successes = rows.map(async (row) => {
    const reply = await answer({ baseURL: serving.url, apiKey: 'none', model: 'trained', row });
    return Number(isRight(reply, row.ground_truth, row));
  });
  return mean(await Promise.all(successes));
}

runBenchmark(async () => {
  console.log(await describeHost());
  const { out, before, after, change, seconds } = await train(
    path.join(__dirname, '../examples/sql-agent/config.yaml'),
    {
      out: path.join(values.out, `seed-${values.seed}`),
      resume: true,
      overrides: { seed: Number(values.seed), ...parseOverrides(positionals) },
      onStep: ({ step, reward, flatGroups = 0, logProbGap, seconds }) =>
        console.error(
          `Step ${step}: reward ${reward.toFixed(2)}, flat groups ${flatGroups.toFixed(2)}, logProbGap ${logProbGap}, ${seconds.toFixed(0)} s`,
        ),
    },
  );
  if (!change) throw new Error('The run was not evaluated before and after.');
  const served = await successWhenServed(out);
  printTable([
    ['Model', 'Greedy success on held-out kinds of question'],
    ['Untrained', describeGreedy(before?.greedy)],
    [`Trained, in ${(seconds / 60).toFixed(1)} minutes`, describeGreedy(after?.greedy)],
    ['Trained, through serve', `${points(served)}%`],
  ]);
  console.log(
    `RL adds, in points: ${describePoints(change.difference, change.interval)}.`,
    `Goal: ${points(GOAL.gain)} points in ${GOAL.minutes} minutes, and the same success through serve.`,
  );
  return (
    change.difference >= GOAL.gain &&
    seconds <= 60 * GOAL.minutes &&
    points(served) === points(change.after)
  );
});
