/** One stage of training: the loop, wired to a run folder. */

import type { z } from 'zod';
import type { Stage } from '../config/load';
import type { Settings } from '../config/schema';
import { withAdapterDefaults } from '../policy/adapter-config';
import { callback } from '../policy/options';
import type { Policy } from '../policy/policy';
import { episodeRecords } from '../runs/episode-records';
import type { RunWriter } from '../runs/run-folder';
import { withCleanUp } from '../support/concurrency';
import type { Evaluation } from '../train/evaluation';
import type { StepReport } from '../train/step-report';
import { setUpOptions, Trainer } from '../train/trainer';
import type { Episode } from '../types/episode';

/** How many rows are trained on and held out, and which columns were taken for each part. */
export interface DataSummary {
  training: number;
  heldOut: number;
  columns: Readonly<Record<string, readonly string[]>>;
}

/** A stage whose model has loaded. A config without `stages` is one stage with no name. */
export interface StageStart {
  name?: string;
  algorithm: string;
  seed: number;
  steps: number;
}

export const stageOptions = setUpOptions.extend({
  /** Awaited before training goes on, as are the rest. */
  onStep: callback<StepReport>(),
  onStage: callback<StageStart>(),
  onData: callback<DataSummary>(),
  onEpisode: callback<Episode>(),
  onEvaluation: callback<Evaluation & { step: number }>(),
});

export type StageOptions = z.input<typeof stageOptions>;

export interface StageResult {
  /** The run folder, and the adapter's folder within it. */
  out: string;
  adapter: string;
  steps: number;
  /** In steps: loading and evaluation are not counted. */
  seconds: number;
  /** The signal stopped the run early. The adapter holds what was learnt until then. */
  interrupted: boolean;
  /** Absent if `evaluation.tasks` is 0, as `after` is for an interrupted run. */
  before?: Evaluation;
  after?: Evaluation;
}

/** With what loading decided, so that the run still finds its own base after the hub moves on. */
function asResolved(settings: Settings, { dtype, base }: Policy): Settings {
  const adapter = settings.adapter.from ? settings.adapter : withAdapterDefaults(settings.adapter);
  return { ...settings, revision: base.files.commit, dtype, adapter };
}

/** Fills in `result` as it goes, so that it is true however the run ends. */
async function runSteps(
  trainer: Trainer,
  settings: Settings,
  run: RunWriter,
  result: StageResult,
  { signal, onData, onStep, onEpisode, onEvaluation }: StageOptions,
): Promise<void> {
  const steps = trainer.plannedSteps;
  const evaluate = async (): Promise<Evaluation | undefined> => {
    if (settings.evaluation.tasks === 0) return undefined;
    const evaluation = await trainer.evaluate({ signal });
    const record = { step: result.steps, ...evaluation };
    run.append('evaluations', [record]);
    await onEvaluation?.(record);
    return evaluation;
  };

  run.writeConfig(asResolved(settings, trainer.policy));
  if (trainer.data) {
    const { training, evaluation, heldOut, columns } = trainer.data;
    await onData?.({
      training: training.length,
      heldOut: heldOut ? evaluation.length : 0,
      columns,
    });
  }
  result.before = await evaluate();
  try {
    while (result.steps < steps) {
      const { report, episodes } = await trainer.learn(await trainer.collect({ signal }), {
        signal,
      });
      result.steps = report.step;
      result.seconds += report.seconds;
      // The episodes of sft are the data file's rows.
      if (settings.algorithm.name !== 'sft')
        run.append('episodes', await episodeRecords(report.step, episodes, trainer.policy));
      run.append('metrics', [report]);
      if (report.step % settings.checkpointEvery === 0)
        await trainer.policy.saveAdapter(run.adapter);
      for (const episode of episodes) await onEpisode?.(episode);
      await onStep?.(report);
      const { every = Infinity } = settings.evaluation;
      if (report.step % every === 0 && report.step < steps) await evaluate();
    }
  } finally {
    if (result.steps > 0) await trainer.policy.saveAdapter(run.adapter);
  }
  result.after = await evaluate();
}

/** After the first step, the adapter is saved whatever ends the stage.  */
export async function trainStage(
  { name, settings }: Stage,
  run: RunWriter,
  options: StageOptions,
): Promise<StageResult> {
  const { signal } = options;
  const result: StageResult = {
    out: run.folder,
    adapter: run.adapter,
    steps: 0,
    seconds: 0,
    interrupted: false,
  };
  try {
    const trainer = await Trainer.fromSettings(settings, options);
    const work = async (): Promise<void> => {
      await options.onStage?.({
        name,
        algorithm: settings.algorithm.name,
        seed: settings.seed,
        steps: trainer.plannedSteps,
      });
      await runSteps(trainer, settings, run, result, options);
    };
    await withCleanUp(work, () => trainer.dispose());
  } catch (error) {
    result.interrupted = result.steps > 0 && signal?.aborted === true && error === signal.reason;
    if (!result.interrupted) throw error;
  }
  return result;
}
