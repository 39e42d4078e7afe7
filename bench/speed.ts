/**
 * Whole GRPO steps beside TRL's GRPOTrainer. The two sides take turns, so that a host's changes
 * of pace fall on both. For SmolLM2 it takes about half an hour, nearly all of it the peer's.
 *
 * `--model` is smollm2, smollm2-1.7b, granite or qwen3.5, which have goals, or any hub id or folder.
 * The first release takes turns too, for SmolLM2-135M. `--rounds` shortens a larger model's run,
 * and `--budget` is our side's `memoryBudget`.
 *
 *   npm run bench -- [--model NAME] [--rounds N] [--budget SIZE] [short] [long] [ragged]
 */

import path from 'node:path';
import { parseArgs } from 'node:util';
import { sum } from '../lib/algorithms/maths/statistics';
import { addon } from '../lib/native/addon';
import { openBaseModel } from '../lib/policy/base-model';
import { gigabytes, percent } from '../lib/support/spell';
import { pythonTool } from '../scripts/python';
import { buildFirstRelease, firstReleaseSide } from './first-release';
import { describeHost, MODEL, median, printTable, runBenchmark } from './harness';
import { randomQwen } from './random-qwen';
import { ourSide, Side, tunePeer } from './side';
import {
  arithmeticOf,
  type OurStep,
  RANK,
  SHORT,
  type Shape,
  type Step,
  type Workload,
  workloadOf,
} from './workload';

const CASES: Record<string, Shape & { rounds: number }> = {
  short: { ...SHORT, rounds: 4 },
  long: { prompts: [1026], replies: 16, replyTokens: 64, rounds: 2 },
  ragged: { prompts: [20, 100, 220, 400], replies: 4, replyTokens: 256, ragged: true, rounds: 2 },
};
const OUR_STEPS_A_ROUND = 2;
/** Of the peer's. */
const MOST_MEMORY = 0.7;

interface Subject {
  /** Gives its hub id or folder. */
  find(): string;
  /** The cases that it runs by default, each with the speed to reach with bf16, and without. */
  goals?: Record<string, [number, number]>;
  /** The least speed beside the first release, which varies less between hosts. */
  overFirstRelease?: number;
}

const SUBJECTS: Record<string, Subject> = {
  smollm2: {
    find: () => MODEL,
    goals: { short: [11, 6], long: [36, 22], ragged: [13, 8] },
    overFirstRelease: 1.35,
  },
  'smollm2-1.7b': { find: () => 'HuggingFaceTB/SmolLM2-1.7B-Instruct', goals: { short: [5, 3.5] } },
  granite: {
    find: () => 'ibm-granite/granite-4.0-350m',
    goals: { short: [5, 3.5], long: [15, 12] },
  },
  'qwen3.5': { find: randomQwen, goals: { short: [3, 3], long: [8, 8] } },
};

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    model: { type: 'string', default: 'smollm2' },
    rounds: { type: 'string' },
    budget: { type: 'string' },
  },
});

/** Each side's median step with its peak memory, and each round's ratio. Ours warms up first. */
async function race(
  workload: Workload,
  choice: object,
  rounds: number,
  withFirstRelease: boolean,
): Promise<{ ours: OurStep; peer: Step; first?: Step; ratios: number[] }> {
  using ours = ourSide(workload);
  await ours.step();
  using first = withFirstRelease ? firstReleaseSide(workload) : undefined;
  await first?.step();
  using peer = new Side<Step>(
    { ...workload, ...choice },
    pythonTool('oracle'),
    path.join(__dirname, 'step_peer.py'),
  );
  const [ourSteps, peerSteps, firstSteps]: [OurStep[], Step[], Step[]] = [[], [], []];
  for (let round = 0; round < rounds; round++) {
    peerSteps.push(await peer.step());
    for (let step = 0; step < OUR_STEPS_A_ROUND; step++) {
      ourSteps.push(await ours.step());
      if (first) firstSteps.push(await first.step());
    }
  }
  const times = (steps: Step[]): number[] => steps.map(({ seconds }) => seconds);
  const typical = <Kind extends Step>(steps: Kind[]): Kind => ({
    ...(steps.toSorted((a, b) => a.seconds - b.seconds)[steps.length >> 1] as Kind),
    seconds: median(times(steps)),
    peakBytes: steps.at(-1)?.peakBytes,
  });
  console.error(
    `Seconds: ours ${times(ourSteps).map((each) => each.toFixed(1))}, the peer's ${times(peerSteps).map(Math.round)}`,
  );
  const ratios = peerSteps.map(
    ({ seconds }, round) =>
      seconds /
      median(times(ourSteps.slice(OUR_STEPS_A_ROUND * round, OUR_STEPS_A_ROUND * (round + 1)))),
  );
  return {
    ours: typical(ourSteps),
    peer: typical(peerSteps),
    first: first && typical(firstSteps),
    ratios,
  };
}

runBenchmark(async () => {
  const { threads, cpuHasBf16 } = await addon().describe();
  const subject = SUBJECTS[values.model] ?? { find: () => values.model };
  const { goals, overFirstRelease } = subject;
  const names = positionals.length > 0 ? positionals : Object.keys(goals ?? CASES);
  const cases = Object.entries(CASES).filter(([name]) => names.includes(name));
  if (cases.length < names.length)
    throw new Error(`The workloads are ${Object.keys(CASES).join(', ')}.`);
  const model = subject.find();
  if (overFirstRelease) buildFirstRelease();
  const base = await openBaseModel(model, {});
  const { throughput, choices } = await tunePeer(
    cases.map(([, shape]) => shape),
    model,
  );

  console.log(await describeHost());
  const rows = [
    [
      'Workload',
      'thoughtloop',
      'TRL',
      'Speed',
      'Goal',
      'Beside the first release',
      'Memory',
      'Share of the limit',
      'Sample, forward, backward, update, other',
    ],
  ];
  let met = true;
  for (const [index, [name, { rounds, ...shape }]] of cases.entries()) {
    const workload = await workloadOf(base, shape, threads);
    const { ours, peer, first, ratios } = await race(
      { ...workload, overrides: { memoryBudget: values.budget } },
      choices[index] as object,
      Number(values.rounds ?? rounds),
      overFirstRelease !== undefined,
    );
    const [speed, memory, goal] = [
      peer.seconds / ours.seconds,
      ours.peakBytes / peer.peakBytes,
      goals?.[name]?.[cpuHasBf16 ? 0 : 1],
    ];
    met &&= speed >= (goal ?? 0) && memory <= MOST_MEMORY;
    const gain = first && first.seconds / ours.seconds;
    met &&= (gain ?? 0) >= (overFirstRelease ?? 0);
    const cost = ({ seconds, peakBytes }: Step): string =>
      `${seconds.toFixed(1)} s, ${gigabytes(peakBytes)}`;
    const limit = arithmeticOf(base.architecture, ours.groups).matmuls / throughput;
    const parts = Object.values(ours.phases);
    const phases = parts.map((seconds) => percent(seconds / sum(parts)));
    rows.push([
      name,
      cost(ours),
      cost(peer),
      `${speed.toFixed(1)}× (${Math.min(...ratios).toFixed(1)} to ${Math.max(...ratios).toFixed(1)})`,
      goal ? `${goal}×` : 'None',
      gain ? `${gain.toFixed(2)}×` : '',
      memory.toFixed(2),
      percent(limit / ours.seconds),
      phases.join(', '),
    ]);
    console.log(
      `${name}: ${ours.setup}, replies of ${ours.replyTokens.toFixed(0)} tokens. ${peer.setup}, replies of ${peer.replyTokens.toFixed(0)}.`,
    );
  }
  printTable(rows);
  console.log(
    `${model}, LoRA of rank ${RANK} on all linear layers, no KL. Times are medians, and the range is over rounds. ` +
      `The limit is the time of the step's matmuls at LibTorch's best throughput here, ${(throughput / 1e9).toFixed(0)} GFLOP/s.`,
  );
  return goals && met;
});
