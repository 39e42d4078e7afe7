/** What each stage inherits of the common keys and of the overrides. */

import { isRecord } from '../support/plain';
import type { ConfigSource } from './config-file';
import type { Settings } from './schema';
import { type Overrides, sectionOf } from './settings';

type Keys = Record<string, unknown>;

/** A stage's section adds to the common one, key by key. */
export function stageSource(
  { folder, locate }: ConfigSource,
  common: Keys,
  name: string,
  own: Keys,
): ConfigSource {
  const laid = Object.entries(own).map(([key, value]) => [
    key,
    isRecord(value) ? { ...sectionOf(common, key), ...value } : value,
  ]);
  const isOwn = ([section, key]: readonly PropertyKey[]): boolean =>
    key === undefined ? String(section) in own : key in sectionOf(own, String(section));
  return {
    value: { ...common, ...Object.fromEntries(laid) },
    folder,
    locate: (keys) => (isOwn(keys) ? locate(['stages', name, ...keys]) : locate(keys)),
  };
}

/**
 * Keys or overrides without those that say how to start from `model`. A merged model has the adapter
 * in it already, and quantising it again would round most of what was learnt away.
 */
export function forLaterStages({ quantization: _, 'adapter.from': __, ...keys }: Overrides): Keys {
  const { from: ___, ...adapter } = sectionOf(keys, 'adapter');
  return isRecord(keys.adapter) ? { ...keys, adapter } : keys;
}

/** Stages that share data hold out the same rows, lest one train on what another is judged by. */
export function shareHoldOut(stages: readonly Settings[]): void {
  const dataOf = ({ task }: Settings): unknown =>
    isRecord(task?.data) ? JSON.stringify(task.data) : task?.data;
  for (const stage of stages.filter(dataOf)) {
    const alike = stages.filter((other) => dataOf(other) === dataOf(stage));
    stage.evaluation.holdOut = Math.max(...alike.map(({ evaluation }) => evaluation.holdOut ?? 0));
  }
}
