/**
 * Does a thought help, and does credit for each of its tokens? Trains the `arithmetic` recipe with
 * no thought, with Macro-Action PPO, and with Intra-Macro PPO under two presets.
 *
 *   npm run bench:thinking -- [--out FOLDER] [--seeds 31,32,33] [variant ...]
 */

import { mean } from '../lib/algorithms/maths/statistics';
import type { Curve } from './curves';
import { points, runBenchmark } from './harness';
import { compareVariants } from './study';

const GOAL = { overNoThought: 0.25, gain: 0.15, shareOfSamples: 0.7 };
/** The success by which the modes' samples are compared. */
const MARK = 0.8;

/** Between two evaluations, a curve is taken to be straight. */
function stepsToMark(curve: Curve): number {
  const reached = curve.findIndex(([, share]) => share >= MARK);
  const [before, after] = [curve[reached - 1], curve[reached]];
  if (!before || !after) return after?.[0] ?? Infinity;
  return before[0] + ((after[0] - before[0]) * (MARK - before[1])) / (after[1] - before[1]);
}

runBenchmark(async () => {
  const arms = await compareVariants('thinking', 'arithmetic', {
    intraMacro: {},
    macroAction: { 'stages.rl.algorithm.mode': 'macroAction' },
    bootstrapOnly: { 'stages.rl.algorithm.preset': 'bootstrapOnly' },
    noThought: { 'sampling.maxNewTokens': 1 },
  });
  if (!arms) return undefined;
  const { intraMacro, macroAction, bootstrapOnly, noThought } = arms;
  const lead = intraMacro.leadOver(noThought, 'Intra-Macro over no thought');
  intraMacro.leadOver(macroAction, 'Intra-Macro over Macro-Action');
  intraMacro.leadOver(bootstrapOnly, 'Intra-Macro over bootstrapOnly');
  const [intra, macro] = [stepsToMark(intraMacro.curve), stepsToMark(macroAction.curve)];
  console.log(
    `The mean curve reaches ${points(MARK)}% after ${intra.toFixed(1)} steps with Intra-Macro, and ${macro.toFixed(1)} with Macro-Action.`,
  );
  return (
    lead >= GOAL.overNoThought &&
    mean(intraMacro.gains) >= GOAL.gain &&
    intra / macro <= GOAL.shareOfSamples
  );
});
