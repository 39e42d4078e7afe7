/** Gets from a config to a loaded policy, making each check as early as it can be made. */

import type { Settings } from '../config/schema';
import { adaptable, type BaseModel, openBaseModel } from '../policy/base-model';
import { loraTargets, newLoraConfig } from '../policy/lora-config';
import type { FetchOptions } from '../policy/model-files';
import { Policy } from '../policy/policy';
import { actionTokens } from '../policy/sampling';
import { CheckedEnv, type Task } from '../rollout/checked-env';
import { FIRST_EVALUATION_SEED } from '../rollout/collect';
import { unlessAborted, withCleanUp } from '../rollout/concurrency';
import { encodeObservation, fallbackOf } from '../rollout/player';
import type { Observation } from '../types/env';
import { InputError } from '../types/errors';

interface Glimpse {
  actions: string[];
  observation: Observation;
}

async function glimpse(task: Task, { sampling }: Settings, signal?: AbortSignal): Promise<Glimpse> {
  const env = await unlessAborted(CheckedEnv.create(task), signal);
  const look = async (): Promise<Glimpse> => {
    const observation = await unlessAborted(env.reset(FIRST_EVALUATION_SEED), signal);
    const open = env.actions();
    if (open.size > 0 && env.parses) {
      throw new InputError(
        `The environment ${task.name} has both actions and parse. Keep one of them.`,
      );
    }
    if (open.size > 0 ? !sampling.forceAction : env.parses) fallbackOf(task, open);
    return { actions: [...open.keys()], observation };
  };
  return withCleanUp(look, () => env.close());
}

async function checkFit(
  { actions, observation }: Glimpse,
  base: BaseModel,
  { sampling }: Settings,
): Promise<void> {
  await actionTokens(base.tokenizer, actions);
  const { tokens } = await encodeObservation(base, observation);
  const { length } = tokens;
  const inImages = tokens.filter((id) => id === base.architecture.vision?.placeholder).length;
  const { context } = base.architecture;
  if (length + sampling.maxNewTokens <= context) return;
  throw new InputError(
    `The first observation has ${length} tokens${inImages > 0 ? ` (${inImages} of them images)` : ''}. With sampling.maxNewTokens of ${sampling.maxNewTokens} ` +
      `that is too long for this model's context of ${context}. Shorten it, or lower maxNewTokens.`,
  );
}

export async function loadPolicy(
  settings: Settings,
  task: Task | undefined,
  { signal, onDownload }: FetchOptions,
): Promise<Policy> {
  const { model, revision, dtype, device, adapter, images } = settings;
  const first = task && (await glimpse(task, settings, signal));
  const base = await openBaseModel(model, { revision, images, signal, onDownload });
  if (first) await checkFit(first, base, settings);
  const layers = adaptable(base);
  loraTargets(newLoraConfig(adapter, layers), layers);
  signal?.throwIfAborted();
  return Policy.withWeights(base, { dtype, device, adapter: adapter.from });
}
