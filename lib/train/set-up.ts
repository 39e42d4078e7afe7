/** Gets from a config to a loaded policy, making each check as early as it can be made. */

import type { Settings } from '../config/schema';
import { adaptable, openBaseModel } from '../policy/base-model';
import { loraTargets, newLoraConfig } from '../policy/lora-config';
import type { FetchOptions } from '../policy/model-files';
import { Policy } from '../policy/policy';
import type { Task } from '../rollout/task';
import { checkFit, glimpse } from './check-task';

export async function loadPolicy(
  settings: Settings,
  task: Task | undefined,
  { signal, onDownload }: FetchOptions,
): Promise<Policy> {
  const { model, revision, dtype, device, adapter, images } = settings;
  const seen = task?.env && (await glimpse(task, task.env, settings, signal));
  const base = await openBaseModel(model, { revision, images, signal, onDownload });
  if (task) await checkFit(task, seen, base, settings, signal);
  const layers = adaptable(base);
  loraTargets(newLoraConfig(adapter, layers), layers);
  signal?.throwIfAborted();
  return Policy.withWeights(base, { dtype, device, adapter: adapter.from });
}
