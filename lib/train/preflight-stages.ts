/** Makes every check that needs no weights, for all the stages of a run before the first one trains. */

import { loadOwnMethod } from '../algorithms/own-method';
import type { Settings } from '../config/schema';
import { byPrompt, Pool } from '../data/split';
import { ALONE } from '../native/ranks';
import { readAdapterFolder } from '../policy/adapter-folder';
import { adaptable } from '../policy/base-model';
import { expectedWeights, type WeightShape } from '../policy/expected-weights';
import { choosePlacement, type Placement } from '../policy/hardware';
import type { Job } from '../preflight/memory-costs';
import { planMemory } from '../preflight/memory-plan';
import type { Task } from '../rollout/task';
import type { RolloutWorker } from '../rollout/worker';
import { withCleanUp } from '../support/concurrency';
import { Pacer } from '../support/pacer';
import { preloadData } from '../tasks/load-data';
import type { Row } from '../types/data';
import { InputError } from '../types/errors';
import type { Notices } from '../types/notices';
import { checkTrainable, openChecked, type SetUp, startWorker } from './set-up';

/** A stage that has passed every check that needs no weights. Its worker is closed after `examine`. */
export interface CheckedStage {
  settings: Settings;
  placement: Placement;
  worker: RolloutWorker;
  job: Job;
  tensors: WeightShape[];
}

interface Examiner {
  place(settings: Settings): Promise<Placement>;
  examine(stage: CheckedStage): Promise<unknown>;
}

const FOR_A_RUN: Examiner = {
  place: choosePlacement,
  examine: async ({ job, tensors, placement, settings }) =>
    planMemory(job, { tensors }, placement, settings),
};

async function preflightStage(
  settings: Settings,
  isMerged: boolean,
  options: SetUp,
  { place, examine }: Examiner,
): Promise<Task> {
  await checkTrainable(settings, options);
  await loadOwnMethod(settings);
  const placement = await place(settings);
  const worker = await startWorker(settings, { ...options, ranks: ALONE });
  const check = async (): Promise<void> => {
    // A merged model is saved in this stage's dtype, however the first one was quantised.
    const { base, ...sizes } = await openChecked(
      isMerged ? { ...settings, quantization: undefined } : settings,
      worker.task,
      { ...options, trains: true },
    );
    const { architecture } = base;
    const storage = isMerged ? { isBf16: placement.dtype === 'bfloat16' } : base.storage;
    if (settings.adapter.from) readAdapterFolder(settings.adapter.from, adaptable(base));
    const job = { architecture, ...sizes, trains: true, processes: options.ranks?.localSize };
    const tensors = expectedWeights({ architecture, storage });
    await examine({ settings, placement, worker, job, tensors });
  };
  await withCleanUp(check, () => worker.close());
  return worker.task;
}

async function refuseLeaks(
  trained: readonly Row[],
  evaluation: readonly Row[],
  notices: Notices,
): Promise<void> {
  const pacer = new Pacer(notices);
  const poolOf = (rows: readonly Row[]): Promise<Pool> => Pool.of(rows, byPrompt, pacer);
  const [leak] = (await poolOf(trained)).without(await poolOf(evaluation)).leaks;
  if (!leak) return;
  throw new InputError(
    `${leak.evaluated.place}: this evaluation prompt is also in the training data of an earlier stage, at ${leak.trained.place}. ` +
      'Give all the stages one evaluation.data, and each will leave its prompts out of training.',
  );
}

/** So that a later stage's fault does not wait for its turn. */
export async function preflight(
  stages: readonly Settings[],
  options: SetUp,
  examiner = FOR_A_RUN,
): Promise<void> {
  await preloadData(stages, options);
  let trained: readonly Row[] = [];
  for (const [index, settings] of stages.entries()) {
    const { data, env } = await preflightStage(settings, index > 0, options, examiner);
    if (!data || env) continue;
    if (data.heldOut && settings.evaluation.tasks > 0)
      await refuseLeaks(trained, data.evaluation, options);
    trained = [...trained, ...data.training];
  }
}
