/** Gets from a config to a loaded policy, making each check as early as it can be made. */

import { algorithmOf } from '../algorithms';
import type { Settings } from '../config/schema';
import { ALONE, type Ranks } from '../native/ranks';
import { adapterTargets, newAdapterConfig } from '../policy/adapter-config';
import { adaptable, type BaseModel, openModelOf } from '../policy/base-model';
import { announcePlacement } from '../policy/hardware';
import type { FetchOptions } from '../policy/model-files';
import { Policy } from '../policy/policy';
import { openTeacher, requireTeacherContext } from '../policy/teacher';
import { checkFit, checkSchema, glimpse } from '../preflight/check-task';
import type { Job } from '../preflight/memory-costs';
import { planMemory } from '../preflight/memory-plan';
import type { Task } from '../rollout/task';
import { RolloutWorker } from '../rollout/worker';
import { loadTask } from '../tasks/load-task';
import { InputError } from '../types/errors';
import type { Notices } from '../types/notices';

export interface SetUp extends FetchOptions {
  ranks?: Ranks;
  /** May refuse, before the weights load. */
  vet?(base: BaseModel, task?: Task): Promise<void>;
}

/** Refuses settings that the method cannot train with, and gives its warning. */
export async function checkTrainable(settings: Settings, { onWarning }: Notices): Promise<void> {
  const { source, warning } = algorithmOf(settings);
  if (warning) await onWarning?.(warning);
  if (settings.sampling.temperature > 0 || !source.samples) return;
  throw new InputError(
    'sampling.temperature is 0, but training needs to explore. Set it above 0; 1 is usual.',
  );
}

/** Loads the task and its rewards. The caller must close the worker. */
export async function startWorker(settings: Settings, options: SetUp): Promise<RolloutWorker> {
  const { anchors } = algorithmOf(settings).needs;
  const task = await loadTask(settings, options);
  return RolloutWorker.start(
    task,
    { scoring: settings.scoring, steps: settings.steps, anchors },
    options,
  );
}

/** All of the model but its weights, once it is known to suit the task, the method and the adapter. */
export async function openChecked(
  settings: Settings,
  task: Task | undefined,
  { trains, ...options }: FetchOptions & { trains: boolean },
): Promise<{ base: BaseModel } & Pick<Job, 'promptTokens' | 'teacher'>> {
  const { adapter } = settings;
  const { signal } = options;
  checkSchema(settings);
  const seen = task?.env && (await glimpse(task, task.env, settings, signal));
  const base = await openModelOf(settings, options);
  const promptTokens = task
    ? await checkFit(task, seen, base, settings, { ...options, trains })
    : 1;
  const { needs } = algorithmOf(settings);
  const teacher = needs.teacher ? await openTeacher(needs.teacher, base, options) : undefined;
  if (teacher) requireTeacherContext(teacher, promptTokens + settings.sampling.maxNewTokens);
  const layers = adaptable(base);
  adapterTargets(newAdapterConfig(adapter, layers), layers);
  signal?.throwIfAborted();
  return { base, promptTokens, teacher };
}

export async function loadPolicy(
  settings: Settings,
  task: Task | undefined,
  { trains = false, vet, ranks = ALONE, ...options }: SetUp & { trains?: boolean },
): Promise<Policy> {
  const { adapter } = settings;
  const { dtype, device } = await announcePlacement(settings, options, ranks.localSize);
  const { base, ...sizes } = await openChecked(settings, task, { ...options, trains });
  await vet?.(base, task);
  if (trains && device === 'cuda') await ranks.connectGpus();
  const job = { architecture: base.architecture, ...sizes, trains, processes: ranks.localSize };
  return Policy.withWeights(base, {
    dtype,
    device,
    adapter: adapter.from,
    onWarning: options.onWarning,
    signal: options.signal,
    limitsFor: (weights, placement) =>
      planMemory(job, weights, placement, {
        ...settings,
        tasksPerStep: Math.ceil(settings.tasksPerStep / ranks.size),
      }),
  });
}
