/** 95% confidence intervals for what an evaluation measures. */

import { clamp, mean, standardDeviation, sum } from './statistics';

export type Interval = [low: number, high: number];

const CONFIDENCE = 0.95;
/** The standard normal distribution has 95% of its mass within this of 0. */
const Z = 1.959963984540054;

const isBinary = (scores: readonly number[]): boolean =>
  scores.every((score) => score === 0 || score === 1);

const largest = (numbers: readonly number[]): number => numbers.reduce((a, b) => Math.max(a, b));

/** Wilson's score interval, which has some width even when all trials succeed or none does. */
export function wilsonInterval(successes: number, trials: number): Interval {
  const centre = successes + Z ** 2 / 2;
  const margin = Z * Math.sqrt((successes * (trials - successes)) / trials + Z ** 2 / 4);
  return [
    successes === 0 ? 0 : (centre - margin) / (trials + Z ** 2),
    successes === trials ? 1 : (centre + margin) / (trials + Z ** 2),
  ];
}

/** The integral of cos^power from 0 to `angle`, by the reduction formula. */
function cosineIntegral(power: number, angle: number): number {
  const [sin, cos] = [Math.sin(angle), Math.cos(angle)];
  let integral = power % 2 === 0 ? angle : sin;
  for (let k = 2 + (power % 2); k <= power; k += 2)
    integral = (cos ** (k - 1) * sin + (k - 1) * integral) / k;
  return integral;
}

/** With t = √degrees · tan(angle), Student's density is proportional to cos(angle)^(degrees - 1). */
function criticalT(degrees: number): number {
  const wanted = CONFIDENCE * cosineIntegral(degrees - 1, Math.PI / 2);
  let [low, high] = [0, Math.PI / 2];
  while (high - low > 1e-12) {
    const middle = (low + high) / 2;
    if (cosineIntegral(degrees - 1, middle) < wanted) low = middle;
    else high = middle;
  }
  return Math.sqrt(degrees) * Math.tan(low);
}

/** Wilson's for scores that are all 0 or 1, and otherwise Student's. */
export const meanInterval = (scores: readonly number[]): Interval =>
  isBinary(scores) ? wilsonInterval(sum(scores), scores.length) : studentInterval(scores);

/** One score gives it no width. */
export function studentInterval(scores: readonly number[]): Interval {
  const { length } = scores;
  const margin =
    length > 1 ? (criticalT(length - 1) * standardDeviation(scores)) / Math.sqrt(length) : 0;
  return [mean(scores) - margin, mean(scores) + margin];
}

/**
 * Of the mean of `after - before`, for scores of the same tasks. For scores of 0 or 1 it is Bonett
 * and Price's (2012) adjusted Wald interval, which adds one task that got better and one that got
 * worse. Other scores get the same two tasks, each as large as the largest change, so that few
 * tasks or no change at all never give an interval of no width.
 */
export function pairedInterval(before: readonly number[], after: readonly number[]): Interval {
  const differences = after.map((score, task) => score - (before[task] as number));
  const range = largest(after) + largest(after.map((score) => -score));
  const size = largest(differences.map(Math.abs)) || range || 1;
  const padded = [...differences, size, -size];
  const centre = mean(padded);
  const margin = (Z * Math.sqrt(sum(padded.map((each) => (each - centre) ** 2)))) / padded.length;
  const bound = isBinary(before) && isBinary(after) ? 1 : Infinity;
  return [clamp(centre - margin, -bound, bound), clamp(centre + margin, -bound, bound)];
}
