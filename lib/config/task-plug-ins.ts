/** Which rewards of a config are task plug-ins. This is the one place that names the built-in ones. */

interface BuiltInTask {
  /** Its file, from lib/tasks. */
  module: string;
  /** The default of `scoring.onInvalid`. */
  onInvalid?: 'zero';
}

export const BUILT_IN_TASKS: ReadonlyMap<string, BuiltInTask> = new Map([
  ['car', { module: 'machines/car.task', onInvalid: 'zero' }],
  ['catapult', { module: 'machines/catapult.task', onInvalid: 'zero' }],
]);

/** Their environments, by name. Each runs in a worker, as a user's file would. */
export const BUILT_IN_ENV_MODULES: ReadonlyMap<string, string> = new Map([
  ['workshop', 'machines/workshop'],
]);

export const builtInTask = (use: unknown): BuiltInTask | undefined =>
  BUILT_IN_TASKS.get(use as string);

/** Its name tells a plug-in from a plain reward, whose file the trainer's process never imports. */
export const isPlugInFile = (use: unknown): use is string =>
  typeof use === 'string' && /\.task\.[cm]?[jt]s$/.test(use);

export const isTaskPlugIn = (use: unknown): boolean =>
  builtInTask(use) !== undefined || isPlugInFile(use);
