import { type DataSummary, type TrainResult, train } from '../api/train';
import { loadConfig } from '../config/load';
import { datedRunFolder } from '../runs/run-folder';
import { type Context, EXIT, type Output } from './command';
import { describeEvaluation, duration, percent, shortPath } from './format';
import { parseOverrides } from './overrides';

function lastLine({ steps, seconds, interrupted, before, after, adapter }: TrainResult): string {
  const effort = `${steps} ${steps === 1 ? 'step' : 'steps'} (${duration(seconds)})`;
  const where = `The adapter is in ${shortPath(adapter)}`;
  if (interrupted) return `Stopped after ${effort}. ${where}`;
  if (!before || !after) return `Trained for ${effort}. ${where}`;
  const success =
    after.successRate === undefined
      ? ''
      : `success went from ${percent(before.successRate ?? 0)} to ${percent(after.successRate)} and `;
  const reward = `mean reward ${success ? '' : 'went '}from ${before.meanReward.toFixed(2)} to ${after.meanReward.toFixed(2)}`;
  return `In ${effort}, ${success}${reward}. ${where}`;
}

/** A column that was not recognised would otherwise go unnoticed. */
function describeData({ training, heldOut, columns }: DataSummary): string {
  const parts = Object.entries(columns).map(([part, names]) =>
    names.length > 0 ? `${part} from ${names.join(' or ')}` : `no ${part}`,
  );
  return `Data: ${training} rows to train on, ${heldOut} held out. Columns (see task.columns): ${parts.join(', ')}`;
}

export async function trainCommand(
  config: string,
  args: readonly string[],
  outFlag: string | undefined,
  { progress, signal }: Context,
): Promise<Output> {
  const overrides = parseOverrides(args);
  const { model, steps, evaluation, ...settings } = loadConfig(config, overrides);
  const out = outFlag ?? settings.out ?? datedRunFolder();
  let done = 0;
  progress.status(`Loading ${model}${evaluation.tasks > 0 ? ' and evaluating it' : ''}`);
  const result = await train(config, {
    overrides,
    out,
    signal,
    onDownload: (download) => progress.download(download),
    onData: (data) => progress.note(describeData(data)),
    onStep(report) {
      done = report.step;
      progress.step(report, steps);
    },
    onEvaluation: (each) =>
      progress.note(
        `${each.step === 0 ? 'Before training' : each.step === steps ? 'After training' : `After step ${each.step}`}: ${describeEvaluation(each)}`,
      ),
  }).catch((error) => {
    if (done > 0)
      progress.note(`Failed after step ${done}. What was saved is in ${shortPath(out)}`);
    throw error;
  });
  return {
    text: lastLine(result),
    json: result,
    exitCode: result.interrupted ? EXIT.interrupted : 0,
  };
}
