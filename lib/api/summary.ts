/** The table that ends a run of several stages or seeds. */

import { groupBy, mean, standardDeviation } from '../algorithms/statistics';
import type { Evaluation } from '../train/evaluation';
import type { StageResult } from './stage';

export interface SummaryRow {
  /** `base`, or the stage after which the model was evaluated. */
  name: string;
  /** How many seeds got this far. */
  seeds: number;
  /** By name, such as `meanReward` or `passAt8`. `std` needs two seeds. */
  measures: Record<string, { mean: number; std?: number }>;
}

function measuresOf({
  validationLoss,
  validityRate,
  successRate,
  meanReward,
  passAtK,
  bestReward,
}: Evaluation): [string, number][] {
  const largestK = Object.entries(passAtK)
    .slice(-1)
    .map(([k, value]) => [`passAt${k}`, value]);
  const all = {
    validityRate,
    successRate,
    meanReward,
    ...Object.fromEntries(largestK),
    bestReward,
    validationLoss,
  };
  return Object.entries(all).filter((entry): entry is [string, number] =>
    Number.isFinite(entry[1]),
  );
}

/** `runs` has each seed's stages. */
export function summarise(
  runs: readonly (readonly (StageResult & { name?: string })[])[],
): SummaryRow[] {
  const evaluations = runs.flatMap((stages) =>
    [{ name: 'base', after: stages[0]?.before }, ...stages].flatMap(
      ({ name = 'trained', after }, row) =>
        after ? { row, name, measures: measuresOf(after) } : [],
    ),
  );
  return [...groupBy(evaluations, ({ row }) => row).values()].map((alike) => {
    const byMeasure = groupBy(
      alike.flatMap(({ measures }) => measures),
      ([measure]) => measure,
    );
    const measures = [...byMeasure].map(([measure, entries]) => {
      const values = entries.map(([, value]) => value);
      return [
        measure,
        { mean: mean(values), ...(values.length > 1 && { std: standardDeviation(values) }) },
      ];
    });
    return {
      name: alike[0]?.name as string,
      seeds: alike.length,
      measures: Object.fromEntries(measures),
    };
  });
}
