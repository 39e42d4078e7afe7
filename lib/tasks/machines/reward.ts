/** The rewards `car` and `catapult`. The pool loads this as it would a user's file. */

import type { EvaluateResult, RewardInput } from '../../types/reward';
import { judgeMachine } from './judge';
import { machineOptions } from './options';

export default async function machineReward({
  reply,
  kwargs,
}: RewardInput): Promise<EvaluateResult> {
  const { score, reason, valid, fileValid, overloaded } = await judgeMachine(
    reply,
    machineOptions(kwargs),
  );
  const rate = (met: boolean): { score: number } => ({ score: Number(met) });
  return {
    score,
    reason,
    metrics: {
      validity: rate(valid),
      fileValidity: rate(fileValid),
      // Among the machines that could be read.
      spatialValidity: { ...rate(valid), is_score_valid: fileValid },
      nonZero: rate(score > 0),
      overloaded: rate(overloaded.length > 0),
    },
  };
}
