import path from 'node:path';
import { counted, percent } from '../support/spell';
import type { Evaluation } from '../train/evaluation';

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

/** A model's or a file's text must not be able to steer the terminal. */
export function printable(text: string): string {
  return text.replace(
    /(?![\n\t])\p{Cc}/gu,
    (control) => `\\x${control.charCodeAt(0).toString(16).padStart(2, '0')}`,
  );
}

/** To three decimals at most. */
export const brief = (number: number): string => String(Number(number.toFixed(3)));

export function describeEvaluation(evaluation: Evaluation): string {
  const { successRate, validityRate, meanReward, episodes, heldOut, invalid, firstError } =
    evaluation;
  const { validationLoss, trainingValidityRate } = evaluation;
  const loss = validationLoss === undefined ? '' : `validation loss ${validationLoss.toFixed(3)}`;
  if (episodes === 0) return heldOut ? loss : `${loss}, on the training rows, as none are held out`;
  return [
    loss && `${loss}, `,
    successRate !== undefined && `success ${percent(successRate)}, `,
    validityRate !== undefined && `valid ${percent(validityRate)}, `,
    `mean reward ${meanReward.toFixed(2)} over ${counted(episodes, 'episode')}`,
    !heldOut && ' of the training prompts, as none are held out',
    trainingValidityRate !== undefined &&
      `; valid ${percent(trainingValidityRate)} on training prompts`,
    invalid > 0 && ` (${invalid} failed. The first: ${firstError})`,
  ]
    .filter(Boolean)
    .join('');
}
