/** Which method a config names. */

import type { Settings } from '../config/schema';
import type { Algorithm, RunSettings } from './algorithm';
import { distill } from './distill';
import { dpo } from './dpo';
import { gigpo } from './gigpo';
import { grpo } from './grpo';
import { withOwnLoss } from './own-method';
import { intraMacroPpo } from './ppo';
import { macroActionPpo, naiveTokenPpo } from './ppo-modes';
import { sft } from './sft';

const PPO_MODES = {
  intraMacro: intraMacroPpo,
  macroAction: macroActionPpo,
  naiveToken: naiveTokenPpo,
};

function builtIn(options: Settings['algorithm'], run: RunSettings): Algorithm {
  switch (options.name) {
    case 'ppo':
      return PPO_MODES[options.mode](options, run);
    case 'grpo':
    case 'drGrpo':
    case 'rloo':
    case 'dapo':
    case 'gspo':
    case 'cispo':
      return grpo(options, run);
    case 'gigpo':
      return gigpo(options, run);
    case 'sft':
      return sft(options, run);
    case 'dpo':
      return dpo(options, run);
    case 'distill':
      return distill(options, run);
  }
}

export function algorithmOf(settings: RunSettings & Pick<Settings, 'algorithm'>): Algorithm {
  return withOwnLoss(builtIn(settings.algorithm, settings), settings.algorithm.loss);
}
