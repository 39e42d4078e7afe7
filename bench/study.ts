/** What the benchmarks of learning share: runs that resume, and a comparison of them over seeds. */

import path from 'node:path';
import { parseArgs } from 'node:util';
import { type TrainResult, train } from '../lib';
import { studentInterval } from '../lib/algorithms/maths/intervals';
import { clamp, mean, sum } from '../lib/algorithms/maths/statistics';
import type { Overrides } from '../lib/config/settings';
import { Logs } from '../lib/runs/logs';
import type { LoggedEvaluation } from '../lib/train/evaluation';
import type { Change } from '../lib/train/greedy';
import { type Curve, meanCurve, writeCurves } from './curves';
import { describeHost, describePoints, points, printTable } from './harness';

export interface Trained extends TrainResult {
  /** Both are greedy, and of the last stage. */
  change: Change;
  curve: Curve;
  /** Of training, in all the stages. */
  minutes: number;
}

/** A run that `out` holds whole is only read. */
export async function trainOrResume(
  config: string,
  out: string,
  overrides: Overrides,
): Promise<Trained> {
  console.error(`Training ${out}`);
  const run = await train(config, { out, overrides, resume: true });
  if (!run.change) throw new Error(`${out} has no greedy evaluation.`);
  const evaluations = new Logs(run.out).read<LoggedEvaluation>('evaluations');
  return {
    ...run,
    change: run.change,
    curve: evaluations.map(({ step, greedy }) => [step, greedy?.successRate ?? NaN]),
    minutes: sum((run.stages ?? [run]).map(({ seconds }) => seconds)) / 60,
  };
}

/** The mean of one share for each seed, with Student's interval over the seeds. */
const describeSeeds = (shares: number[]): string =>
  describePoints(
    mean(shares),
    studentInterval(shares).map((end) => clamp(end, -1, 1)),
  );

/** One way to train, run once with each seed. */
export class Arm {
  constructor(readonly runs: readonly Trained[]) {}

  get after(): number[] {
    return this.runs.map(({ change }) => change.after);
  }

  get gains(): number[] {
    return this.runs.map(({ change }) => change.difference);
  }

  /** The mean over the seeds. */
  get curve(): Curve {
    return meanCurve(this.runs.map(({ curve }) => curve));
  }

  /** Prints and gives how far this ends above another, paired by seed. */
  leadOver(other: Arm, label: string): number {
    const leads = this.after.map((share, seed) => share - (other.after[seed] as number));
    console.log(`${label}, in points: ${describeSeeds(leads)}.`);
    return mean(leads);
  }
}

interface StudyArguments<Name> {
  out: string;
  seeds: number[];
  /** The variants to run, and whether they are all that the study has. */
  names: Name[];
  isWhole: boolean;
}

/** The command line may name some of the variants, so that processes can share the work. */
export function studyArguments<Name extends string>(
  study: string,
  variants: Record<Name, unknown>,
): StudyArguments<Name> {
  const { values, positionals } = parseArgs({
    allowPositionals: true,
    options: {
      out: { type: 'string', default: `runs/bench-${study}` },
      seeds: { type: 'string', default: '31,32,33' },
    },
  });
  const all = Object.keys(variants);
  if (positionals.some((name) => !all.includes(name)))
    throw new Error(`The variants are ${all.join(', ')}.`);
  const names = all.filter((name) => positionals.length === 0 || positionals.includes(name));
  return {
    out: values.out,
    seeds: values.seeds.split(',').map(Number),
    names: names as Name[],
    isWhole: names.length === all.length,
  };
}

/**
 * Trains a config with each variant's overrides and each seed, prints the table, and draws the mean
 * curves. If only some of the variants were asked for, the result is undefined.
 */
export async function compareVariants<Name extends string>(
  study: string,
  config: string,
  variants: Record<Name, Overrides>,
): Promise<Record<Name, Arm> | undefined> {
  const { out, seeds, names, isWhole } = studyArguments(study, variants);
  console.log(await describeHost());
  const arms: Record<string, Arm> = {};
  for (const name of names) {
    const runs: Trained[] = [];
    for (const seed of seeds) {
      const overrides = { ...variants[name], seed };
      runs.push(await trainOrResume(config, path.join(out, `${name}-${seed}`), overrides));
    }
    arms[name] = new Arm(runs);
  }
  const named = Object.entries(arms);
  printTable([
    ['Variant', 'Before RL, by seed', 'After RL, by seed', 'Mean', 'Gain', 'Minutes a run'],
    ...named.map(([name, { runs, after, gains }]) => [
      name,
      runs.map(({ change }) => points(change.before)).join(', '),
      after.map(points).join(', '),
      describeSeeds(after),
      describeSeeds(gains),
      mean(runs.map(({ minutes }) => minutes)).toFixed(1),
    ]),
  ]);
  if (!isWhole) return undefined;
  const curves = Object.fromEntries(named.map(([name, { curve }]) => [name, curve]));
  writeCurves(path.join(out, `${study}.svg`), 'Steps of RL', curves);
  return arms as Record<Name, Arm>;
}
