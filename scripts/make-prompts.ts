/** Writes the synthetic prompts of the starter project and of the calculator example. */

import fs from 'node:fs';
import path from 'node:path';
import { deriveSeed } from '../lib/policy/seeds';
import { packageRoot } from './libtorch';

function write(file: string, count: number, row: (index: number) => object): void {
  const lines = Array.from({ length: count }, (_, index) => `${JSON.stringify(row(index))}\n`);
  fs.writeFileSync(path.join(packageRoot, file), lines.join(''));
}

write('recipes/starter/prompts.jsonl', 400, (index) => {
  const [a, b] = [1 + Math.floor(index / 20), 1 + (index % 20)];
  return { prompt: `What is ${a} + ${b}?`, ground_truth: String(a + b) };
});

write('examples/calculator/prompts.jsonl', 200, (index) => {
  const draw = (which: string): number => 12 + (deriveSeed(which, index) % 88);
  const [a, b] = [draw('a'), draw('b')];
  return { prompt: `What is ${a} times ${b}?`, ground_truth: String(a * b) };
});
