import fs from 'node:fs';
import { InputError } from '../types/errors';
import { type ConfigSource, readConfigFile } from './config-file';
import { resolvePath } from './files';
import { type Config, configSchema, type Settings } from './schema';
import { type KeyPath, validate } from './validate';

/** Values by dotted key, such as `{ 'optimizer.learningRate': 3e-4 }`. */
export type Overrides = Readonly<Record<string, unknown>>;

const MAX_KEY_DEPTH = 32;

const isSection = (value: unknown): value is Record<string, unknown> =>
  typeof value === 'object' && value !== null && !Array.isArray(value);

function withValue(section: unknown, [key, ...rest]: string[], value: unknown): unknown {
  if (key === undefined) return value;
  const others = isSection(section) ? section : {};
  return { ...others, [key]: withValue(others[key], rest, value) };
}

/** A key left empty in YAML is null, and means the default. The user's own options stay whole. */
function withoutNulls(section: unknown, depth: number): unknown {
  if (depth === 0 || !isSection(section)) return section;
  const entries = Object.entries(section).filter(([, value]) => value !== null);
  return Object.fromEntries(entries.map(([key, value]) => [key, withoutNulls(value, depth - 1)]));
}

/** A model may be a hub id, and an environment a built-in name. */
function pathOrName(given: string, folder: string): string {
  const resolved = resolvePath(given, folder);
  return /^[./~]/.test(given) || fs.existsSync(resolved) ? resolved : given;
}

/** Takes a config, a config file or a recipe's name. */
export function loadConfig(config: Config | string, overrides: Overrides = {}): Settings {
  const source: ConfigSource =
    typeof config === 'string'
      ? readConfigFile(config)
      : { value: config, folder: '.', locate: () => 'config' };
  // An adapter to start from replaces the one that the file describes.
  let value = overrides['adapter.from'] ? withValue(source.value, ['adapter'], {}) : source.value;
  for (const [key, replacement] of Object.entries(overrides)) {
    const keys = key.split('.');
    if (keys.length > MAX_KEY_DEPTH)
      throw new InputError(`A key may have ${MAX_KEY_DEPTH} parts at most.`);
    value = withValue(value, keys, replacement);
  }
  const overridden = (keys: KeyPath): boolean => {
    const name = `${keys.join('.')}.`;
    return Object.keys(overrides).some((key) => name.startsWith(`${key}.`) || key.startsWith(name));
  };
  const settings = validate(configSchema, withoutNulls(value, 2), (keys) =>
    overridden(keys) ? 'override' : source.locate(keys),
  );

  const folderOf = (...keys: string[]): string => (overridden(keys) ? '.' : source.folder);
  const { task, adapter } = settings;
  settings.model = pathOrName(settings.model, folderOf('model'));
  settings.out &&= resolvePath(settings.out, folderOf('out'));
  adapter.from &&= resolvePath(adapter.from, folderOf('adapter', 'from'));
  if (typeof task?.env === 'string' && /[./]/.test(task.env)) {
    task.env = resolvePath(task.env, folderOf('task', 'env'));
  }
  return settings;
}
