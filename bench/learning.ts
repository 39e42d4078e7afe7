/**
 * Trains a recipe on three seeds, then reloads each adapter and plays every start ten times.
 *
 *   npm run bench:learning -- [key=value ...]
 */

import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { evaluate, train } from '../lib';
import { percent } from '../lib/cli/format';
import { parseOverrides } from '../lib/cli/overrides';
import { addon } from '../lib/native/addon';
import { describeMachine, printTable, runBenchmark } from './machine';

const RECIPE = 'numberline-text';
const SEEDS = [1, 2, 3];
const GOAL = 0.95;
const EVERY_START = { 'evaluation.tasks': 30, 'evaluation.samples': 10 };

runBenchmark(async () => {
  console.log(await describeMachine());
  const limit = (await addon().describe()).cpuHasBf16 ? 180 : 480;
  const runs = fs.mkdtempSync(path.join(os.tmpdir(), 'thoughtloop-bench-'));
  const rows = [
    ['Seed', 'Success before', 'Success after', 'Steps', 'Training time', 'Tokens in a reply'],
  ];
  let met = true;
  for (const seed of SEEDS) {
    const overrides = { ...parseOverrides(process.argv.slice(2)), seed };
    let replyLength = 0;
    const { out, before, steps, seconds } = await train(RECIPE, {
      overrides,
      out: path.join(runs, `seed-${seed}`),
      onStep(report) {
        replyLength = report.replyLength;
        console.error(`seed ${seed}, step ${report.step}: reward ${report.reward.toFixed(2)}`);
      },
    });
    const { successRate = 0, episodes } = await evaluate(out, { overrides: EVERY_START });
    met &&= successRate >= GOAL && seconds <= limit;
    rows.push([
      String(seed),
      `${percent(before?.successRate ?? 0)} of ${before?.episodes}`,
      `${(100 * successRate).toFixed(1)}% of ${episodes}`,
      String(steps),
      `${seconds.toFixed(0)} s`,
      replyLength.toFixed(1),
    ]);
  }
  fs.rmSync(runs, { recursive: true });
  printTable(rows);
  console.log(`Goal: at least ${percent(GOAL)} on every seed, in at most ${limit} s of training.`);
  return met;
});
