import path from 'node:path';
import type { Evaluation } from '../train/evaluation';

export const percent = (share: number): string => `${Math.round(100 * share)}%`;

export function duration(seconds: number): string {
  const whole = Math.round(seconds);
  if (whole < 60) return `${whole}s`;
  const [large, small, units] =
    whole < 3600 ? [whole, 60, 'ms'] : [Math.round(whole / 60), 60, 'hm'];
  return `${Math.floor(large / small)}${units[0]} ${String(large % small).padStart(2, '0')}${units[1]}`;
}

/** Relative where that is shorter. */
export function shortPath(file: string): string {
  const relative = path.relative('.', file);
  return relative.startsWith('..') || relative === '' ? file : relative;
}

export function describeEvaluation({ successRate, meanReward, episodes }: Evaluation): string {
  const success = successRate === undefined ? '' : `success ${percent(successRate)}, `;
  return `${success}mean reward ${meanReward.toFixed(2)} over ${episodes} episodes`;
}
