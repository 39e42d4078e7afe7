/**
 * GiGPO beside GRPO on FrozenLake, with as many episodes and no cold start. The only reward comes at
 * the end, from a reward on messages.
 *
 *   npm run bench:groups -- [--out FOLDER] [--seeds 31,32,33] [gigpo] [grpo]
 */

import path from 'node:path';
import { runBenchmark } from './harness';
import { compareVariants } from './study';

const CONFIG = path.join(__dirname, '../examples/frozen-lake/config.yaml');
const LEAST_LEAD = 0.1;

runBenchmark(async () => {
  const arms = await compareVariants('groups', CONFIG, {
    gigpo: {},
    // In a trial, GRPO did better with this estimator than with its default.
    grpo: { 'algorithm.name': 'grpo', 'algorithm.estimator': 'mean' },
  });
  return arms && arms.gigpo.leadOver(arms.grpo, 'GiGPO over GRPO') >= LEAST_LEAD;
});
