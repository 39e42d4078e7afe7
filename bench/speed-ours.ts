/** Our side of speed.ts. Reads a workload from stdin, then runs a round for each further line. */

import { createInterface } from 'node:readline';
import { Policy } from '../lib/policy/policy';
import { accumulateGradients } from '../lib/policy/training-pass';
import type { Round, Workload } from './workload';

const STAND_STILL = {
  learningRate: 0,
  beta1: 0.9,
  beta2: 0.999,
  eps: 1e-8,
  weightDecay: 0,
  maxGradNorm: 1,
};

async function timed(work: () => Promise<unknown>): Promise<number> {
  const started = performance.now();
  await work();
  return (performance.now() - started) / 1000;
}

async function round(policy: Policy, workload: Workload): Promise<Round> {
  const prompts = workload.prompts.map((ids) => ({ tokens: Int32Array.from(ids) }));
  const sequences = prompts.flatMap((prompt, group) =>
    (workload.replies[group] ?? []).map((ids) => ({ prompt, tokens: Int32Array.from(ids) })),
  );
  const length = sequences[0]?.tokens.length ?? 0;
  const sampling = {
    n: sequences.length / prompts.length,
    minNewTokens: length,
    maxNewTokens: length,
  };
  const options = { temperature: 1, entropyGradients: false, detachValue: true };

  const sampleSeconds = await timed(() => policy.sample(prompts, sampling));
  const trainSeconds = await timed(() =>
    accumulateGradients(policy.engine, sequences, options, ({ logProbs }) => ({
      logProbs: logProbs.map(() => -1 / (sequences.length * length)),
    })),
  );
  // A step empties the cache, so that the next round reads its prompts again, as in training.
  await policy.engine.step(STAND_STILL, STAND_STILL);
  return {
    sampleSeconds,
    trainSeconds,
    peakBytes: process.resourceUsage().maxRSS * 1024,
    setup: policy.dtype,
  };
}

async function serve(): Promise<void> {
  const lines = createInterface({ input: process.stdin })[Symbol.asyncIterator]();
  const workload: Workload = JSON.parse((await lines.next()).value);
  const policy = await Policy.load(workload.model, { device: 'cpu' });
  await policy.createAdapter({ rank: workload.rank });
  do console.log(JSON.stringify(await round(policy, workload)));
  while (!(await lines.next()).done);
  await policy.dispose();
}

void serve();
