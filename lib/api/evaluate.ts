import type { z } from 'zod';
import { loadConfig } from '../config/load';
import type { Config } from '../config/schema';
import { validate } from '../config/validate';
import { openRun } from '../runs/run-folder';
import { loadTask } from '../tasks/load-task';
import { type Evaluation, evaluatePolicy } from '../train/evaluation';
import { loadPolicy } from '../train/set-up';
import { setUpOptions } from '../train/trainer';

export type EvaluateOptions = z.input<typeof setUpOptions>;

/**
 * Given a run folder, evaluates what it trained. Given a config, a config file or a recipe's name,
 * evaluates the model that training would start from.
 */
export async function evaluate(
  source: Config | string,
  options: EvaluateOptions = {},
): Promise<Evaluation> {
  const { overrides, ...fetching } = validate(setUpOptions, options, 'evaluate');
  const run = typeof source === 'string' ? openRun(source) : undefined;
  const settings = run
    ? loadConfig(run.configFile, { adapter: { from: run.adapter }, ...overrides })
    : loadConfig(source, overrides);
  const task = await loadTask(settings);
  await using policy = await loadPolicy(settings, task, fetching);
  return await evaluatePolicy(policy, task, settings, fetching.signal);
}
