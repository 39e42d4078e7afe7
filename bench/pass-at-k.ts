/**
 * Does Pass@k find better machines? From one cold start, trains catapults by GRPO and by Pass@k with
 * k the size of the group. The control is Pass@k with no cold start.
 *
 *   npm run bench:pass-at-k -- [--out FOLDER] [--seeds 31,32,33] [variant ...]
 */

import fs from 'node:fs';
import path from 'node:path';
import { type Config, type Episode, evaluate, exportModel, type StepReport, train } from '../lib';
import { studentInterval } from '../lib/algorithms/maths/intervals';
import { mean } from '../lib/algorithms/maths/statistics';
import type { Overrides } from '../lib/config/settings';
import { Logs } from '../lib/runs/logs';
import { spellTree, treeInReply } from '../lib/tasks/machines/tree';
import { type Curve, meanCurve, writeCurves } from './curves';
import { describeHost, MODEL, printTable, runBenchmark } from './harness';
import { studyArguments } from './study';

const GROUP_SIZE = 16;
const PROMPTS_JUDGED = 8;
const CONTROL_SEEDS = 2;
/** Of the best machine, over the cold start's best of as many. */
const LEAST_GAIN = 0.3;

const BLOCKS = [
  'Wooden Block',
  'Wooden Rod',
  'Log',
  'Ballast',
  'Rotating Block',
  'Container',
  'Boulder',
];
const SHARED: Config = {
  model: MODEL,
  task: { data: { synthetic: 640 }, reward: { use: 'catapult', options: { blocks: BLOCKS } } },
  sampling: { maxNewTokens: 340, topP: 0.95 },
  evaluation: { holdOut: 0.04, tasks: 0, samples: GROUP_SIZE },
};
const COLD_START: Config = {
  ...SHARED,
  algorithm: { name: 'sft', epochs: 1 },
  optimizer: { learningRate: 2e-3, schedule: 'linear', warmup: 0.03, maxGradNorm: 1 },
  tasksPerStep: 4,
  seed: 1,
};
const RL: Config = {
  ...SHARED,
  algorithm: { name: 'grpo', groupSize: GROUP_SIZE, klCoef: 0 },
  optimizer: { learningRate: 2e-4 },
  tasksPerStep: 1,
  steps: 24,
};
const VARIANTS = {
  passAtK: { 'algorithm.estimator': 'passAtK' },
  grpo: {},
  fromBase: { 'algorithm.estimator': 'passAtK', model: MODEL },
};

const COLUMNS = {
  valid: 'Valid, %',
  greedy: 'Greedy',
  mean: 'Mean',
  bestOfGroup: `Best of ${GROUP_SIZE}`,
  best: `Best of ${GROUP_SIZE * PROMPTS_JUDGED}`,
  entropy: 'Entropy, millinats',
  designs: 'Distinct designs',
};
type Judged = Record<keyof typeof COLUMNS, number>;

/** Samples machines for held-out prompts. The result is kept in `file`, so that it is computed once. */
async function judge(source: Config | string, file: string, overrides: Overrides): Promise<Judged> {
  if (fs.existsSync(file)) return JSON.parse(fs.readFileSync(file, 'utf8'));
  const designs = new Set<string>();
  const onEpisode = ({ result, steps }: Episode): void => {
    if (result?.metrics?.validity?.score)
      designs.add(JSON.stringify(spellTree(treeInReply(steps[0]?.sample.text ?? ''))));
  };
  const evaluation = await evaluate(source, {
    overrides: { ...overrides, 'evaluation.tasks': PROMPTS_JUDGED },
    onEpisode,
  });
  const judged: Judged = {
    valid: 100 * (evaluation.validityRate ?? NaN),
    greedy: evaluation.greedy?.meanReward ?? NaN,
    mean: evaluation.meanReward,
    bestOfGroup: evaluation.passAtK[GROUP_SIZE] ?? NaN,
    best: evaluation.bestReward,
    entropy: 1000 * evaluation.entropy,
    designs: designs.size,
  };
  fs.writeFileSync(file, JSON.stringify(judged));
  return judged;
}

const describe = (bySeed: number[]): string =>
  `${mean(bySeed).toFixed(1)} (${studentInterval(bySeed)
    .map((end) => end.toFixed(1))
    .join(' to ')})`;

const rowOf = (name: string, bySeed: Judged[]): string[] => [
  name,
  ...Object.keys(COLUMNS).map((key) => describe(bySeed.map((each) => each[key as keyof Judged]))),
];

/** Gives the folder of its merged model. */
async function coldStart(out: string): Promise<string> {
  const model = path.resolve(out, 'cold-start-model');
  if (!fs.existsSync(model)) {
    const run = await train(COLD_START, { out: path.join(out, 'cold-start'), resume: true });
    await exportModel(run.out, { out: model });
  }
  return model;
}

runBenchmark(async () => {
  const { out, seeds, names, isWhole } = studyArguments('pass-at-k', {
    coldStart: {},
    ...VARIANTS,
  });
  console.log(await describeHost());
  const config = { ...RL, model: await coldStart(out) };
  const judged: Record<string, Judged[]> = {};
  const curves: Record<string, Curve> = {};
  for (const name of names) {
    const bySeed: Judged[] = [];
    const rewards: Curve[] = [];
    for (const seed of name === 'fromBase' ? seeds.slice(0, CONTROL_SEEDS) : seeds) {
      const run = path.join(out, `${name}-${seed}`);
      console.error(`Training and judging ${run}`);
      if (name !== 'coldStart') {
        await train(config, { out: run, overrides: { ...VARIANTS[name], seed }, resume: true });
        const steps = new Logs(run).read<StepReport>('metrics');
        rewards.push(steps.map(({ step, reward }) => [step, reward]));
      }
      bySeed.push(await judge(name === 'coldStart' ? config : run, `${run}.json`, { seed }));
    }
    judged[name] = bySeed;
    if (rewards.length > 0) curves[name] = meanCurve(rewards);
  }
  printTable([
    ['Model', ...Object.values(COLUMNS)],
    ...Object.entries(judged).map(([name, bySeed]) => rowOf(name, bySeed)),
  ]);
  if (!isWhole) return undefined;
  writeCurves(path.join(out, 'pass-at-k.svg'), 'Steps of RL', curves, {
    title: 'Mean score',
    top: 120,
    label: String,
  });
  const best = (name: string): number[] => (judged[name] ?? []).map((each) => each.best);
  const gainsOf = (name: string): number[] =>
    best(name).map((score, seed) => score / (best('coldStart')[seed] as number) - 1);
  for (const name of ['passAtK', 'grpo']) {
    const gain = describe(gainsOf(name).map((share) => 100 * share));
    console.log(`${name}'s best machines: ${best(name).map(Math.round)}. Gain in %: ${gain}.`);
  }
  return mean(gainsOf('passAtK')) >= LEAST_GAIN;
});
