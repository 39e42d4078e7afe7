import { z } from 'zod';
import { resolvePath } from '../config/files';
import { loadPlan, type Stage } from '../config/load';
import type { Config } from '../config/schema';
import { validate } from '../config/validate';
import { choosePlacement } from '../policy/hardware';
import { callback } from '../policy/options';
import { datedRunFolder, RunWriter } from '../runs/run-folder';
import { requireTask } from '../tasks/load-task';
import { rehearse } from '../train/set-up';
import { type ExportResult, exportModel } from './export';
import { type StageResult, stageOptions, trainStage } from './stage';
import { type SummaryRow, summarise } from './summary';

const trainOptions = stageOptions.extend({
  /** Wins over the config's `out`. */
  out: z.string().min(1).optional(),
  onMerge: callback<ExportResult>(),
});

export type TrainOptions = z.input<typeof trainOptions>;

export interface TrainResult extends StageResult {
  /** With `stages`: each that ran. The other fields are the last one's. */
  stages?: (StageResult & { name?: string; merged?: ExportResult })[];
  /** With `seeds`: each one's run. The other fields are the last one's. */
  seeds?: (TrainResult & { seed: number })[];
  /** With either: the untrained model's evaluation, and then each stage's. */
  summary?: SummaryRow[];
}

/** The last stage writes to the run folder itself. Each earlier one is merged into the next one's model. */
async function trainStages(
  stages: readonly Stage[],
  run: RunWriter,
  options: TrainOptions,
): Promise<TrainResult> {
  const { signal, onDownload } = options;
  const done: NonNullable<TrainResult['stages']> = [];
  let base = {};
  for (const { name, settings } of stages) {
    const isLast = done.length === stages.length - 1;
    const writer = isLast ? run : run.claimStage(name as string);
    const result = await writer.guarding(() =>
      trainStage({ name, settings: { ...settings, ...base } }, writer, options),
    );
    if (isLast || result.interrupted)
      return name ? { ...result, stages: [...done, { name, ...result }] } : result;
    // In the dtype that the next stage computes in, so that the gap includes its rounding.
    const { dtype } = await choosePlacement((stages[done.length + 1] as Stage).settings);
    const merged = await exportModel(writer.folder, {
      out: writer.merged,
      dtype,
      signal,
      onDownload,
    });
    await options.onMerge?.(merged);
    done.push({ name, ...result, merged });
    base = { model: merged.out, revision: undefined };
  }
  throw new Error('A plan has at least one stage.');
}

async function trainSeeds(
  stages: readonly Stage[],
  seeds: readonly number[],
  run: RunWriter,
  options: TrainOptions,
): Promise<TrainResult> {
  const done: NonNullable<TrainResult['seeds']> = [];
  for (const seed of seeds) {
    const seeded = stages.map(({ name, settings }) => ({ name, settings: { ...settings, seed } }));
    const writer = run.claimSeed(seed);
    done.push({ seed, ...(await writer.guarding(() => trainStages(seeded, writer, options))) });
    if (done.at(-1)?.interrupted) break;
  }
  const { seed: _, ...last } = done.at(-1) as (typeof done)[0];
  return { ...last, seeds: done };
}

/** Trains by a config, a config file or a recipe's name, and writes a run folder. */
export async function train(
  config: Config | string,
  options: TrainOptions = {},
): Promise<TrainResult> {
  const checked = validate(trainOptions, options, 'train');
  const { stages, seeds } = loadPlan(config, checked.overrides);
  for (const { settings } of stages) requireTask(settings);
  const run = RunWriter.claim(
    resolvePath(checked.out ?? stages[0]?.settings.out ?? datedRunFolder()),
  );
  const result = await run.guarding(async () => {
    for (const { settings } of stages.slice(1)) await rehearse(settings, checked);
    return seeds ? trainSeeds(stages, seeds, run, checked) : trainStages(stages, run, checked);
  });
  if (!result.stages && !result.seeds) return result;
  const summary = summarise((result.seeds ?? [result]).map((each) => each.stages ?? [each]));
  run.writeSummary(summary);
  return { ...result, summary };
}
