/**
 * Sampling, and a forward plus backward pass, beside transformers with PEFT. Each side has its own
 * process. They take turns, so that a machine's changes of pace fall on both.
 */

import { execFileSync, spawn } from 'node:child_process';
import path from 'node:path';
import { createInterface } from 'node:readline';
import { addon } from '../lib/native/addon';
import { deriveSeed } from '../lib/policy/seeds';
import { pythonTool } from '../scripts/python';
import { describeMachine, gigabytes, MODEL, median, printTable, runBenchmark } from './machine';
import type { Round, Workload } from './workload';

const ROUNDS = 5;
const SHAPE = { prompts: 2, promptTokens: 66, replies: 8, replyTokens: 64 };

/** Random ids: nothing is shared but a group's prompt. */
function makeWorkload(threads: number): Workload {
  const ids = (length: number, ...keys: number[]): number[] =>
    Array.from({ length }, (_, at) => 100 + (deriveSeed(...keys, at) % 40_000));
  const prompts = Array.from({ length: SHAPE.prompts }, (_, group) =>
    ids(SHAPE.promptTokens, group),
  );
  const replies = prompts.map((_, group) =>
    Array.from({ length: SHAPE.replies }, (_, member) => ids(SHAPE.replyTokens, group, member)),
  );
  return { model: MODEL, threads, rank: 16, prompts, replies };
}

interface Side {
  round(): Promise<Round>;
  stop(): void;
}

function start(workload: Workload, command: string, ...args: string[]): Side {
  const child = spawn(command, args, { stdio: ['pipe', 'pipe', 'inherit'] });
  const answers = createInterface({ input: child.stdout })[Symbol.asyncIterator]();
  return {
    async round() {
      child.stdin.write(`${JSON.stringify(workload)}\n`);
      const { done, value } = await answers.next();
      if (done) throw new Error(`${args[0]} failed.`);
      return JSON.parse(value);
    },
    stop: () => child.stdin.end(),
  };
}

runBenchmark(async () => {
  const { threads, cpuHasBf16 } = await addon().describe();
  const workload = makeWorkload(threads);
  const python = pythonTool('oracle');
  const peerScript = path.join(__dirname, 'speed_peer.py');
  console.error("Finding the peer's fastest dtype and micro-batch");
  const choice = execFileSync(python, [peerScript], {
    input: JSON.stringify(workload),
    encoding: 'utf8',
  });

  const ours = start(workload, 'jiti', path.join(__dirname, 'speed-ours.ts'));
  const peer = start(workload, python, peerScript, choice);
  const rounds: { ours: Round; peer: Round }[] = [];
  for (let index = 0; index <= ROUNDS; index++) {
    console.error(index === 0 ? 'Warming up' : `Round ${index} of ${ROUNDS}`);
    const round = { ours: await ours.round(), peer: await peer.round() };
    if (index > 0) rounds.push(round);
  }
  ours.stop();
  peer.stop();

  const last = rounds.at(-1) as (typeof rounds)[number];
  const goals = [
    ['Sampling', 'sampleSeconds', cpuHasBf16 ? 4 : 3],
    ['Forward and backward', 'trainSeconds', 2.5],
  ] as const;
  let met = true;
  const rows = goals.map(([name, key, goal]) => {
    const [our, their] = [
      median(rounds.map((each) => each.ours[key])),
      median(rounds.map((each) => each.peer[key])),
    ];
    const ratios = rounds.map((each) => each.peer[key] / each.ours[key]);
    const range = `${Math.min(...ratios).toFixed(1)} to ${Math.max(...ratios).toFixed(1)}`;
    met &&= their / our >= goal;
    return [
      name,
      `${our.toFixed(2)} s`,
      `${their.toFixed(2)} s`,
      `${(their / our).toFixed(1)}× (${range})`,
      `${goal}×`,
    ];
  });
  const memory = (last.ours.peakBytes / last.peer.peakBytes).toFixed(2);

  console.log(await describeMachine());
  console.log(
    `${MODEL}, LoRA rank ${workload.rank}: ${SHAPE.prompts} prompts of ${SHAPE.promptTokens} tokens × ` +
      `${SHAPE.replies} replies of ${SHAPE.replyTokens}. Medians of ${ROUNDS} rounds.`,
  );
  console.log(`thoughtloop: ${last.ours.setup}. Peer: ${last.peer.setup}.`);
  printTable([
    ['', 'thoughtloop', 'Peer', 'Ratio (range)', 'Goal'],
    ...rows,
    [
      'Peak memory',
      gigabytes(last.ours.peakBytes),
      gigabytes(last.peer.peakBytes),
      `${memory} of the peer's`,
      '',
    ],
  ]);
  return met;
});
