/** Gets from a config to a loaded policy, making each check as early as it can be made. */

import type { Settings } from '../config/schema';
import { adapterTargets, newAdapterConfig } from '../policy/adapter-config';
import { adaptable, type BaseModel, openBaseModel } from '../policy/base-model';
import type { FetchOptions } from '../policy/model-files';
import { Policy } from '../policy/policy';
import type { Task } from '../rollout/task';
import { RolloutWorker } from '../rollout/worker';
import { withCleanUp } from '../support/concurrency';
import { loadTask } from '../tasks/load-task';
import { InputError } from '../types/errors';
import { checkFit, glimpse } from './check-task';
import { withPlugIns } from './losses';
import { planMemory } from './memory-plan';

export function requireExploring({ sampling, algorithm }: Settings): void {
  if (sampling.temperature > 0 || algorithm.name === 'sft') return;
  throw new InputError(
    'sampling.temperature is 0, but training needs to explore. Set it above 0; 1 is usual.',
  );
}

async function openChecked(
  settings: Settings,
  task: Task | undefined,
  { signal, onDownload }: FetchOptions,
): Promise<{ base: BaseModel; promptTokens: number }> {
  const { model, revision, adapter, images, quantization } = settings;
  const seen = task?.env && (await glimpse(task, task.env, settings, signal));
  const base = await openBaseModel(model, { revision, images, quantization, signal, onDownload });
  const promptTokens = task ? await checkFit(task, seen, base, settings, signal) : 1;
  const layers = adaptable(base);
  adapterTargets(newAdapterConfig(adapter, layers), layers);
  signal?.throwIfAborted();
  return { base, promptTokens };
}

/** Every check that needs no weights, so that a later stage's fault does not wait for its turn. */
export async function rehearse(settings: Settings, options: FetchOptions): Promise<void> {
  requireExploring(settings);
  await withPlugIns(settings);
  const worker = await RolloutWorker.start(await loadTask(settings), settings, options.signal);
  // It will start from a merged model, which is not quantised whatever this one is.
  await withCleanUp(
    () => openChecked({ ...settings, quantization: undefined }, worker.task, options),
    () => worker.close(),
  );
}

export async function loadPolicy(
  settings: Settings,
  task: Task | undefined,
  { trains = false, ...options }: FetchOptions & { trains?: boolean },
): Promise<Policy> {
  const { dtype, device, adapter } = settings;
  const { base, promptTokens } = await openChecked(settings, task, options);
  const job = { architecture: base.architecture, promptTokens, trains };
  return Policy.withWeights(base, {
    dtype,
    device,
    adapter: adapter.from,
    limitsFor: (weights, placement) => planMemory(job, weights, placement, settings),
  });
}
