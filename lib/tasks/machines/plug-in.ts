/** The machines as a task plug-in. Nothing outside this folder knows more of them. */

import type { RewardInput } from '../../types/reward';
import type { TaskPlugIn } from '../../types/task-plug-in';
import { machineCommand } from './command';
import { machineCompletion } from './completion';
import { judgeReply } from './judge';
import { type MachineOptions, type MachineTask, machineOptions } from './options';
import { machineRules } from './prompt';
import { replayOf } from './replay';
import { machineReward } from './reward';
import { syntheticRows } from './synthetic';

const REPORT_FRAME_SECONDS = 0.08;

export function machinePlugIn(task: MachineTask): TaskPlugIn {
  const checked = (options: object): MachineOptions => machineOptions({ ...options, task });
  return {
    reward: ({ reply, kwargs }: RewardInput) => machineReward(reply, checked(kwargs)),
    checkOptions: checked,
    system: (options) => machineRules(checked(options)),
    rows: (wanted, options) => syntheticRows(wanted, checked(options)),
    completions: { machine: machineCompletion },
    async render({ reply, options }) {
      const { fileValid, valid } = await judgeReply(reply, checked(options));
      if (!fileValid) return undefined;
      return { replay: await replayOf(reply, valid, checked(options), REPORT_FRAME_SECONDS) };
    },
    commands: { machine: machineCommand },
  };
}
