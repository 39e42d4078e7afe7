/**
 * Trains the banking77 recipe and, beside it, supervised training on every label. Both are evaluated
 * greedily on all test rows. It resumes from `--out`.
 *
 *   npm run bench:banking77 -- [--copies FOLDER] [--out FOLDER] [--seed N] [recipe | supervised]
 */

import path from 'node:path';
import { parseArgs } from 'node:util';
import { type TrainResult, train } from '../lib';
import { sum } from '../lib/algorithms/maths/statistics';
import { readConfigFile } from '../lib/config/config-file';
import type { Config } from '../lib/config/schema';
import { addon } from '../lib/native/addon';
import {
  describeGreedy,
  describeHost,
  describePoints,
  points,
  printTable,
  runBenchmark,
} from './harness';
import { publicFile } from './public-data';

const GOAL = { accuracy: 0.9, gain: 0.1, minutesWithBf16: 20, minutes: 60 };

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    copies: { type: 'string' },
    out: { type: 'string', default: 'runs/bench-banking77' },
    seed: { type: 'string', default: '1' },
  },
});

async function run(name: string, config: Config | string): Promise<TrainResult> {
  return train(config, {
    out: path.join(values.out, `${name}-seed-${values.seed}`),
    resume: true,
    overrides: {
      seed: Number(values.seed),
      'task.data': await publicFile('banking77', 'train.csv', values.copies),
      'evaluation.data': await publicFile('banking77', 'test.csv', values.copies),
    },
    onStep: ({ step, loss, reward }) =>
      console.error(`${name}, step ${step}: loss ${loss.toFixed(3)}, reward ${reward.toFixed(2)}`),
  });
}

const rowOf = (name: string, { after, seconds }: TrainResult): string[] => [
  name,
  describeGreedy(after?.greedy),
  (seconds / 60).toFixed(1),
];

runBenchmark(async () => {
  console.log(await describeHost());
  const wanted = (part: string): boolean => positionals.length === 0 || positionals.includes(part);
  const table = [['Training', 'Greedy accuracy', 'Minutes']];
  let met: boolean | undefined;
  if (wanted('recipe')) {
    const { stages = [], change } = await run('recipe', 'banking77');
    if (!change) throw new Error('The last stage was not compared with the one before it.');
    table.push(...stages.map((stage) => rowOf(stage.name as string, stage)));
    const limit = (await addon().describe()).cpuHasBf16 ? GOAL.minutesWithBf16 : GOAL.minutes;
    console.log(
      `RL adds, in points: ${describePoints(change.difference, change.interval)}.`,
      `Goal: ${points(GOAL.gain)} points and ${points(GOAL.accuracy)}%, in ${limit} minutes.`,
    );
    met =
      change.after >= GOAL.accuracy &&
      change.difference >= GOAL.gain &&
      change.interval[0] > 0 &&
      sum(stages.map(({ seconds }) => seconds)) <= 60 * limit;
  }
  if (wanted('supervised')) {
    const { stages: _, ...common } = readConfigFile('banking77').value as Config;
    const config: Config = { ...common, algorithm: { name: 'sft', epochs: 1 } };
    table.push(rowOf('sft on every label', await run('supervised', config)));
  }
  printTable(table);
  return met;
});
