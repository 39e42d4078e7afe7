/** Gets from a config to a loaded policy, making each check as early as it can be made. */

import type { Settings } from '../config/schema';
import { adapterTargets, newAdapterConfig } from '../policy/adapter-config';
import { adaptable, openBaseModel } from '../policy/base-model';
import type { FetchOptions } from '../policy/model-files';
import { Policy } from '../policy/policy';
import type { Task } from '../rollout/task';
import { checkFit, glimpse } from './check-task';
import { planMemory } from './memory-plan';

export async function loadPolicy(
  settings: Settings,
  task: Task | undefined,
  { signal, onDownload, trains = false }: FetchOptions & { trains?: boolean },
): Promise<Policy> {
  const { model, revision, dtype, device, adapter, images, quantization } = settings;
  const seen = task?.env && (await glimpse(task, task.env, settings, signal));
  const base = await openBaseModel(model, { revision, images, quantization, signal, onDownload });
  const promptTokens = task ? await checkFit(task, seen, base, settings, signal) : 1;
  const job = { architecture: base.architecture, promptTokens, trains };
  const layers = adaptable(base);
  adapterTargets(newAdapterConfig(adapter, layers), layers);
  signal?.throwIfAborted();
  return Policy.withWeights(base, {
    dtype,
    device,
    adapter: adapter.from,
    limitsFor: (weights, placement) => planMemory(job, weights, placement, settings),
  });
}
