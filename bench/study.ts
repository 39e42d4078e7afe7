/** What the benchmarks of learning share: a run that resumes, with its curve. */

import { type TrainResult, train } from '../lib';
import { sum } from '../lib/algorithms/maths/statistics';
import type { Overrides } from '../lib/config/settings';
import { Logs } from '../lib/runs/logs';
import type { LoggedEvaluation } from '../lib/train/evaluation';

export type Curve = [step: number, successRate: number][];

export interface Trained extends TrainResult {
  /** Greedy, through the last stage. */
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
  const evaluations = new Logs(run.out).read<LoggedEvaluation>('evaluations');
  return {
    ...run,
    curve: evaluations.map(({ step, greedy }) => [step, greedy?.successRate ?? NaN]),
    minutes: sum((run.stages ?? [run]).map(({ seconds }) => seconds)) / 60,
  };
}
