/** Writes test/fixtures again, from transformers, PEFT, TRL, PyTorch and Stable-Baselines3. */

import { execFileSync } from 'node:child_process';
import path from 'node:path';
import { packageRoot } from './libtorch';
import { pythonTool } from './python';

const folder = path.join(packageRoot, 'test/fixtures');
execFileSync(pythonTool('oracle'), [path.join(folder, 'make/main.py'), folder], {
  stdio: 'inherit',
});
