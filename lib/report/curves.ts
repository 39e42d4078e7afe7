/** One stage's evaluations and curves, with a line for each config. */

import { figure, percent } from '../support/spell';
import type { LoggedEvaluation } from '../train/evaluation';
import type { StepReport } from '../train/step-report';
import { chart, keyOf, pointsOf, type Reading, withSpread } from './chart';
import { type Content, type Html, html } from './html';
import type { LoggedRun, Variant } from './logged-runs';
import { SERIES_COLOURS } from './style';

type Measure<Line> = [title: string, key: keyof Line, isShare?: boolean];

const OF_IMITATION: Measure<StepReport>[] = [
  ['Loss', 'loss'],
  ['Gradient norm', 'gradNorm'],
  ['Learning rate', 'learningRate'],
];

const OF_REINFORCEMENT: Measure<StepReport>[] = [
  ['Reward', 'reward'],
  ['Success', 'successRate', true],
  ['Valid replies', 'validityRate', true],
  ['KL to the reference', 'kl'],
  ['KL of an update', 'approxKl'],
  ['Entropy', 'entropy'],
  ['Tokens in a reply', 'replyLength'],
  ['Clip fraction', 'clipFraction', true],
  ['Flat groups', 'flatGroups', true],
  ['Gradient norm', 'gradNorm'],
];

const OF_EVALUATION: Measure<LoggedEvaluation>[] = [
  ['Mean reward', 'meanReward'],
  ['Success', 'successRate', true],
  ['Valid replies', 'validityRate', true],
  ['Validation loss', 'validationLoss'],
];

const PHASES: Record<string, (report: StepReport) => number> = {
  play: ({ collectSeconds }) => collectSeconds,
  advantages: ({ seconds, collectSeconds, updateSeconds }) =>
    seconds - collectSeconds - updateSeconds,
  update: ({ updateSeconds }) => updateSeconds,
};

const colourOf = (index: number): string => SERIES_COLOURS[index % SERIES_COLOURS.length] as string;

function readings<Line extends { step: number }>(
  lines: readonly Line[],
  read: (line: Line) => unknown,
): Reading[] {
  return lines
    .map((line) => ({ step: line.step, value: read(line) as number }))
    .filter(({ value }) => Number.isFinite(value));
}

function chartsOf<Line extends { step: number }>(
  variants: readonly Variant[],
  linesOf: (run: LoggedRun) => readonly Line[],
  measures: readonly Measure<Line>[],
  suffix = '',
): Content {
  return measures.map(([title, key, isShare]) => {
    const series = variants.map(({ name, runs }, index) => ({
      name,
      colour: colourOf(index),
      seeds: runs.map((run) => readings(linesOf(run), (line) => line[key])),
    }));
    return chart(title + suffix, series, { isShare });
  });
}

function timeChart({ name, runs }: Variant, isAlone: boolean): Content {
  const series = Object.entries(PHASES).map(([phase, read], index) => ({
    name: phase,
    colour: colourOf(index + 2),
    seeds: runs.map(({ metrics }) => readings(metrics, read)),
  }));
  return chart(isAlone ? 'Seconds' : `Seconds in ${name}`, series, { withKeys: true });
}

/** The first evaluation and the last. */
function change({ runs }: Variant, [, key, isShare]: Measure<LoggedEvaluation>): string {
  const points = pointsOf(
    runs.map(({ evaluations }) => readings(evaluations, (line) => line[key])),
    1,
  );
  const ends = points.filter((_, index) => index === 0 || index === points.length - 1);
  return ends.map((point) => withSpread(point, isShare ? percent : figure)).join(' → ');
}

function table(variants: readonly Variant[]): Html {
  const measures = OF_EVALUATION.filter((measure) =>
    variants.some((each) => change(each, measure)),
  );
  const rows = variants.map((variant, index) => {
    const steps = new Set(variant.runs.map(({ metrics }) => metrics.at(-1)?.step));
    const cells = [
      keyOf(variant.name, colourOf(index)),
      variant.runs[0]?.algorithm,
      [...steps].join(', '),
      ...measures.map((measure) => change(variant, measure)),
    ];
    return html`<tr>${cells.map((cell) => html`<td>${cell}`)}`;
  });
  const titles = ['Run', 'Method', 'Steps', ...measures.map(([title]) => title)];
  const notes = [
    measures.length > 0 && 'The table goes from the first evaluation to the last. ',
    variants.some(({ runs }) => runs.length > 1) &&
      'Bands and ± are a standard deviation over seeds.',
  ];
  return html`<div class="wide"><table><tr>${titles.map((title) => html`<th>${title}`)}${rows}</table></div><p class="faint">${notes}</p>`;
}

export function curvesSection(title: string, variants: readonly Variant[]): Html {
  const runs = variants.flatMap((variant) => variant.runs);
  const isImitation = runs.every(({ algorithm }) => algorithm === 'sft');
  const isEvaluatedOften = runs.some(({ evaluations }) => evaluations.length > 2);
  return html`<h2>${title}</h2>${table(variants)}<div class="charts">${[
    chartsOf(variants, ({ metrics }) => metrics, isImitation ? OF_IMITATION : OF_REINFORCEMENT),
    isEvaluatedOften &&
      chartsOf(variants, ({ evaluations }) => evaluations, OF_EVALUATION, ' in evaluation'),
    variants.map((variant) => timeChart(variant, variants.length === 1)),
  ]}</div>`;
}
