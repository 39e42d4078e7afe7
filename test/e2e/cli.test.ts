// These run the built package, as a user does.

import { spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import path from 'node:path';
import t from 'tap';
import { stringify } from 'yaml';
import { Policy } from '../../lib';
import { BIN, fixture, folderWith, readLines, root, runCommand, TINY_RUN } from '../support';

const project = (files = {}) => folderWith({ 'run.yaml': stringify(TINY_RUN), ...files });

t.test(
  'train shows progress on stderr and a last line on stdout; eval reads the run',
  async (t) => {
    const cwd = project();
    const trained = runCommand(cwd, 'train run.yaml steps=2 evaluation.tasks=4 --out runs/first');
    t.match(trained, { status: 0, stderr: /step 1\/2 {2}reward .*left\nstep 2\/2/ });
    t.match(
      trained.stdout,
      /^In 2 steps .*success went from \d+% to \d+%.*The adapter is in runs\/first\/adapter\n$/,
    );
    const { step, ...after } = readLines(path.join(cwd, 'runs/first/evaluations.jsonl')).at(-1);
    t.strictSame(JSON.parse(runCommand(cwd, 'eval runs/first --json').stdout), after);
    t.match(
      runCommand(cwd, 'eval run.yaml evaluation.tasks=2').stdout,
      /success \d+%, mean reward .* over 2 episodes/,
    );
    t.match(runCommand(cwd, 'train run.yaml --out runs/first'), {
      status: 2,
      stderr: /never overwritten/,
    });
  },
);

t.test("the example trains a user's own environment from a .ts file", async (t) => {
  const args = `model=${fixture('llama')} task.options.answers=[a,b] steps=1 evaluation.tasks=2 --json`;
  const cwd = folderWith();
  const { stdout, stderr } = runCommand(
    cwd,
    `train ${path.join(root, 'examples/compare.yaml')} ${args}`,
  );
  t.match(JSON.parse(stdout), { steps: 1, out: /runs\/\d{4}-/, after: { episodes: 2 } }, stderr);
});

t.test('wrong input exits with 2 and a message, not a stack', async (t) => {
  const cwd = project({
    'throws.ts':
      "export default class {\n  reset(): string {\n    throw new Error('boom');\n  }\n  step() {}\n}",
    'broken.ts': 'export default class {',
    'object.js': 'module.exports = { reset() {} };',
  });
  const faults: [string, RegExp][] = [
    ['train run.yaml stpes=2', /unknown key stpes. Did you mean steps/],
    ['train run.yaml task.env=./throws.ts', /threw in reset.*boom\n.*throws.ts:3/],
    ['train run.yaml task.env=./broken.ts', /broken.ts failed to load/],
    ['train run.yaml task.env=./object.js', /must be a class, or a function/],
    ['train run.yaml task.env=./absent.ts', /there is no file/],
    ['trian', /Did you mean train/],
  ];
  for (const [args, message] of faults) {
    const { status, stdout, stderr } = runCommand(cwd, args);
    t.ok(status === 2 && stdout === '' && message.test(stderr) && !stderr.includes('dist/'), args, {
      stderr,
    });
  }
});

for (const signal of ['SIGINT', 'SIGHUP'] as const) {
  t.test(`${signal} stops training and saves the adapter`, async (t) => {
    const cwd = project();
    const child = spawn(
      process.execPath,
      [BIN, 'train', 'run.yaml', 'steps=100000', 'checkpointEvery=100000', '--out', 'run'],
      { cwd },
    );
    let said = '';
    child.stdout.on('data', (text) => {
      said += text;
    });
    child.stderr.on(
      'data',
      (text) => !child.killed && text.includes('step ') && child.kill(signal),
    );
    t.strictSame(await once(child, 'close'), [130, null]);
    t.match(said, /^Stopped after \d+ steps? .*The adapter is in run\/adapter/);
    await using policy = await Policy.load(TINY_RUN.model, {
      adapter: path.join(cwd, 'run/adapter'),
    });
    t.not((await policy.value([await policy.encode('go')]))[0], 0);
  });
}

t.test(
  "ten steps of equal rewards give a warning, and an environment's logs stay out of --json",
  async (t) => {
    const env = `export default () => ({ reset: () => 'go', step() { console.log('hello'); return { reward: 0, terminated: true }; } });`;
    const { stdout, stderr } = runCommand(
      project({ 'env.ts': env }),
      'train run.yaml task.env=env.ts steps=10 --json',
    );
    t.equal(JSON.parse(stdout).steps, 10);
    t.match(stderr, /For 10 steps every reply has earned the same reward/);
  },
);

t.test('an environment that hangs, or throws from a timer, ends the run with a save', async (t) => {
  const envThat = (fault: string) => `let calls = 0;
    export default () => ({ reset: () => 'go', step: () => ++calls > 20 ? ${fault} : { reward: 1, terminated: true } });`;
  const faults: [string, RegExp][] = [
    ['new Promise(() => {})', /never settles/],
    ["new Promise(() => setTimeout(() => { throw new Error('late'); }))", /Uncaught: Error: late/],
  ];
  for (const [fault, message] of faults) {
    const cwd = project({ 'env.ts': envThat(fault) });
    t.match(runCommand(cwd, 'train run.yaml task.env=env.ts --out run'), {
      status: 1,
      stderr: message,
    });
    t.ok(fs.existsSync(path.join(cwd, 'run/adapter/adapter_model.safetensors')));
  }
});

t.test(
  'recipes lists the recipes, and doctor tells a sound install from a broken one',
  async (t) => {
    t.match(
      runCommand(root, 'recipes').stdout,
      /^numberline-text +SmolLM2.*\n +Success goes.*minutes/m,
    );
    t.match(
      JSON.parse(runCommand(root, 'doctor --json', { THOUGHTLOOP_KERNELS: 'baseline' }).stdout),
      {
        ok: true,
        kernels: 'baseline',
        libtorch: /^2\./,
      },
    );
    t.match(runCommand(root, 'doctor', { THOUGHTLOOP_PREBUILD: folderWith() }), {
      status: 1,
      stdout: /could not be loaded.*\n.*npm run install/,
    });
  },
);
