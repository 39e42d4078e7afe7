import { mean } from '../algorithms/statistics';
import type { Settings } from '../config/schema';
import { nativeCall } from '../native/addon';
import type { OptimizerStep } from '../native/types';
import type { Policy } from '../policy/policy';
import type { RolloutBuffer } from '../rollout/buffer';
import { differentiate, type MinibatchReport, minibatches } from './minibatch';
import type { UpdateReport } from './step-report';

type Attempt = MinibatchReport & OptimizerStep;

function stepOptimizer({ engine }: Policy, { optimizer }: Settings): Promise<OptimizerStep> {
  const { learningRate, valueLearningRate, maxGradNorm, valueMaxGradNorm, eps, weightDecay } =
    optimizer;
  const shared = { beta1: optimizer.betas[0], beta2: optimizer.betas[1], eps, weightDecay };
  return nativeCall(
    engine.step(
      { ...shared, learningRate, maxGradNorm },
      { ...shared, learningRate: valueLearningRate, maxGradNorm: valueMaxGradNorm },
    ),
  );
}

function summarise(attempts: readonly Attempt[]): UpdateReport {
  const applied = attempts.filter((attempt) => attempt.applied);
  if (applied.length === 0) {
    throw new Error(
      'No gradient of this step was finite, so the weights were left as they were. ' +
        'Look for huge rewards, or lower optimizer.learningRate.',
    );
  }
  const meanOf = (key: Exclude<keyof Attempt, 'applied'>): number =>
    mean(applied.map((attempt) => attempt[key]));
  return {
    loss: meanOf('loss'),
    policyLoss: meanOf('policyLoss'),
    valueLoss: meanOf('valueLoss'),
    gradNorm: meanOf('gradNorm'),
    valueGradNorm: meanOf('valueGradNorm'),
    approxKl: meanOf('approxKl'),
    clipFraction: meanOf('clipFraction'),
    logProbGap: (applied[0] as Attempt).logProbGap,
    updates: applied.length,
    skippedUpdates: attempts.length - applied.length,
  };
}

/** Some epochs of minibatch updates on one rollout. */
export async function update(
  policy: Policy,
  buffer: RolloutBuffer,
  environmentSteps: number,
  settings: Settings,
  step: number,
  signal?: AbortSignal,
): Promise<UpdateReport> {
  const { targetKl = Infinity, minibatchSize } = settings.algorithm;
  // Counted in steps of the environment, so that every mode makes as many updates.
  const count = buffer.transitions.length;
  const size = Math.ceil((minibatchSize * count) / environmentSteps);
  const attempts: Attempt[] = [];
  for (const indices of minibatches(count, size, settings, step)) {
    const report = await differentiate(policy, buffer, indices, settings, signal);
    // The first minibatch is taken in any case: whatever gap it shows is not this update's doing.
    if (attempts.length > 0 && report.approxKl > 1.5 * targetKl) {
      await nativeCall(policy.engine.clearGradients());
      break;
    }
    attempts.push({ ...report, ...(await stepOptimizer(policy, settings)) });
  }
  return summarise(attempts);
}
