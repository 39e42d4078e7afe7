/** Simulations a second on one core, model building included, and whether each repeats bit for bit. */

import fs from 'node:fs';
import path from 'node:path';
import { judgeReply } from '../lib/tasks/machines/judge';
import { machineOptions } from '../lib/tasks/machines/options';
import { describeHost, median, printTable, runBenchmark } from './harness';

const FOLDER = path.join(__dirname, '../examples/machines');
const ROUNDS = 15;
const LEAST_A_SECOND = 10;

runBenchmark(async () => {
  console.log(await describeHost());
  const rows = [['Machine', 'Result', 'Simulations a second', 'Repeats']];
  let met = true;
  for (const file of fs.readdirSync(FOLDER)) {
    const tree = fs.readFileSync(path.join(FOLDER, file), 'utf8');
    const options = machineOptions({ task: tree.includes('Boulder') ? 'catapult' : 'car' });
    const [seconds, results] = [[] as number[], new Set<string>()];
    for (let round = 0; round < ROUNDS; round++) {
      const started = performance.now();
      const { score, reason } = await judgeReply(tree, options);
      seconds.push((performance.now() - started) / 1000);
      results.add(`${score}. ${reason}`);
    }
    const perSecond = 1 / median(seconds);
    met &&= perSecond >= LEAST_A_SECOND && results.size === 1;
    rows.push([
      path.parse(file).name,
      [...results].join(),
      perSecond.toFixed(0),
      results.size === 1 ? 'yes' : 'NO',
    ]);
  }
  printTable(rows);
  return met;
});
