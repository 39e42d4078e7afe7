import fs from 'node:fs';
import os from 'node:os';
import type { Evaluation } from '../lib';
import { addon } from '../lib/native/addon';

export const MODEL = 'HuggingFaceTB/SmolLM2-135M-Instruct';

/** The line that heads every benchmark's output. */
export async function describeHost(): Promise<string> {
  const { kernels, threads, cpuHasBf16, libtorch } = await addon().describe();
  return (
    `${os.cpus()[0]?.model}, ${threads} threads, ${kernels} kernels, ` +
    `${cpuHasBf16 ? 'with' : 'without'} bf16; LibTorch ${libtorch}, Node ${process.version}`
  );
}

export function printTable(rows: readonly (readonly (string | number)[])[]): void {
  const line = (cells: readonly (string | number)[]): string => `| ${cells.join(' | ')} |`;
  const [head = [], ...body] = rows;
  console.log(['', line(head), line(head.map(() => '---')), ...body.map(line), ''].join('\n'));
}

/** A benchmark that misses its goal, or fails, exits with 1. One with no goal gives undefined. */
export function runBenchmark(meetsGoals: () => Promise<boolean | undefined>): void {
  meetsGoals().then(
    (met) => {
      if (met === undefined) return;
      console.log(met ? 'Every goal is met.' : 'A goal is missed.');
      process.exitCode = met ? 0 : 1;
    },
    (error) => {
      console.error(error);
      process.exit(1);
    },
  );
}

/** A share, in points of a hundred. */
export const points = (share: number): string => (100 * share).toFixed(1);

export const describePoints = (share: number, interval: readonly number[]): string =>
  `${points(share)} (${interval.map(points).join(' to ')})`;

export function describeGreedy(greedy: Evaluation['greedy']): string {
  if (greedy?.successRate === undefined) throw new Error('There is no greedy success rate.');
  const { successRate, tasks, interval } = greedy;
  return `${points(successRate)}% of ${tasks} (${interval.map(points).join(' to ')})`;
}

export function median(numbers: readonly number[]): number {
  const [sorted, middle] = [numbers.toSorted((a, b) => a - b), (numbers.length - 1) / 2];
  return (Number(sorted[Math.floor(middle)]) + Number(sorted[Math.ceil(middle)])) / 2;
}

/** Infinite if there is nothing to compare, or the lengths differ. */
export const largestGap = (a: readonly number[], b: ArrayLike<number>): number =>
  a.length === 0 || a.length !== b.length
    ? Infinity
    : Math.max(...a.map((each, i) => Math.abs(each - (b[i] as number))));

/** Of this process and all its threads. Unlike the clock, it hardly counts other programs' work. */
export function cpuSeconds(): number {
  const { user, system } = process.cpuUsage();
  return (user + system) / 1e6;
}

/** The same for the live processes that `pid` has started, and theirs. Linux counts it in hundredths. */
export function cpuSecondsOfChildren(pid: number | string = process.pid): number {
  const read = (file: string): string => fs.readFileSync(`/proc/${file}`, 'utf8');
  const children = fs
    .readdirSync(`/proc/${pid}/task`)
    .flatMap((thread) => read(`${pid}/task/${thread}/children`).match(/\d+/g) ?? []);
  return children.reduce((total, child) => {
    const [user, system] = read(`${child}/stat`).replace(/.*\) /s, '').split(' ').slice(11);
    return total + (Number(user) + Number(system)) / 100 + cpuSecondsOfChildren(child);
  }, 0);
}
