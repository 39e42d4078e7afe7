import { z } from 'zod';
import { resolvePath } from '../config/files';
import { loadConfig } from '../config/load';
import type { Config, Settings } from '../config/schema';
import { validate } from '../config/validate';
import { withAdapterDefaults } from '../policy/adapter-config';
import { callback } from '../policy/options';
import type { Policy } from '../policy/policy';
import { episodeRecords } from '../runs/episode-records';
import { datedRunFolder, RunWriter } from '../runs/run-folder';
import { withCleanUp } from '../support/concurrency';
import { requireTask } from '../tasks/load-task';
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

const trainOptions = setUpOptions.extend({
  /** Wins over the config's `out`. */
  out: z.string().min(1).optional(),
  /** Awaited before training goes on, as are the rest. */
  onStep: callback<StepReport>(),
  onData: callback<DataSummary>(),
  onEpisode: callback<Episode>(),
  onEvaluation: callback<Evaluation & { step: number }>(),
});

export type TrainOptions = z.input<typeof trainOptions>;

export interface TrainResult {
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
  result: TrainResult,
  { signal, onData, onStep, onEpisode, onEvaluation }: TrainOptions,
): Promise<void> {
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
    while (result.steps < settings.steps) {
      const { report, episodes } = await trainer.learn(await trainer.collect({ signal }), {
        signal,
      });
      result.steps = report.step;
      result.seconds += report.seconds;
      run.append('episodes', await episodeRecords(report.step, episodes, trainer.policy));
      run.append('metrics', [report]);
      if (report.step % settings.checkpointEvery === 0)
        await trainer.policy.saveAdapter(run.adapter);
      for (const episode of episodes) await onEpisode?.(episode);
      await onStep?.(report);
      const { every = Infinity } = settings.evaluation;
      if (report.step % every === 0 && report.step < settings.steps) await evaluate();
    }
  } finally {
    if (result.steps > 0) await trainer.policy.saveAdapter(run.adapter);
  }
  result.after = await evaluate();
}

/**
 * Trains by a config, a config file or a recipe's name, and writes a run folder. After the first
 * step, the adapter is saved whatever ends the run. Before it, the folder is left as it was found.
 */
export async function train(
  config: Config | string,
  options: TrainOptions = {},
): Promise<TrainResult> {
  const checked = validate(trainOptions, options, 'train');
  const settings = loadConfig(config, checked.overrides);
  requireTask(settings);
  const run = RunWriter.claim(resolvePath(checked.out ?? settings.out ?? datedRunFolder()));
  const result: TrainResult = {
    out: run.folder,
    adapter: run.adapter,
    steps: 0,
    seconds: 0,
    interrupted: false,
  };
  try {
    const trainer = await Trainer.fromSettings(settings, checked);
    await withCleanUp(
      () => runSteps(trainer, settings, run, result, checked),
      () => trainer.dispose(),
    );
  } catch (error) {
    if (result.steps === 0) run.abandon();
    result.interrupted =
      result.steps > 0 && checked.signal?.aborted === true && error === checked.signal.reason;
    if (!result.interrupted) throw error;
  }
  return result;
}
