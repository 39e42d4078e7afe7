import type { EvaluateResult, MetricResult } from '../../types/reward';
import { judgeReply } from './judge';
import type { MachineOptions } from './options';

export async function machineReward(
  reply: string,
  options: MachineOptions,
): Promise<EvaluateResult> {
  const { score, reason, valid, fileValid, overloaded } = await judgeReply(reply, options);
  const indicator = (met: boolean): MetricResult => ({ score: Number(met) });
  return {
    score,
    reason,
    metrics: {
      validity: indicator(valid),
      fileValidity: indicator(fileValid),
      // Among the machines that could be read.
      spatialValidity: { ...indicator(valid), is_score_valid: fileValid },
      nonZero: indicator(score > 0),
      overloaded: indicator(overloaded.length > 0),
    },
  };
}
