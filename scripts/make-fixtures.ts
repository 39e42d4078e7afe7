/** Writes test/fixtures again, from transformers, PEFT, TRL, bitsandbytes, PyTorch and Stable-Baselines3. */

import { execFileSync } from 'node:child_process';
import path from 'node:path';
import { packageRoot } from './libtorch';
import { pythonTool } from './python';

const folder = path.join(packageRoot, 'test/fixtures');
execFileSync(pythonTool('bitsandbytes'), [path.join(folder, 'make/main.py'), folder], {
  stdio: 'inherit',
});
