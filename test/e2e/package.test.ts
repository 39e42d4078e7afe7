import { spawnSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import t from 'tap';
import { fixture, folderWith, root, runScript, TINY_RUN } from '../support';

const EXPORTS =
  'InputError,Policy,Trainer,alignStepRewards,defineReward,evaluate,exportModel,gae,gigpoAdvantages,groupAdvantages,judgeMachine,passAtK,stepData,train\n';
const LOAD = `const { Policy } = require('thoughtloop'); const loading = Policy.load(${JSON.stringify(fixture('qwen3'))}, { dtype: 'float32' });`;
const SAMPLE_FOR_LONG =
  'policy.sample([{ tokens: Int32Array.of(1) }], { n: 5000, minNewTokens: 200, maxNewTokens: 200 })';

t.test('require and import give the same names', async (t) => {
  t.equal(
    runScript("console.log(Object.keys(require('thoughtloop')).sort().join())").stdout,
    EXPORTS,
  );
  const imported =
    "import * as all from 'thoughtloop'; console.log(Object.keys(all).filter((name) => name in all.default && name[0] !== '_').join())";
  t.equal(runScript(imported, ['--input-type=module']).stdout, EXPORTS);
});

t.test('a strict consumer type-checks against the built declarations', async (t) => {
  const source = `import { defineReward, type Env, Policy, train } from 'thoughtloop';
    const typed = defineReward<string>(({ reply, ground_truth }) => Number(reply === ground_truth.trim()));
    const batch = defineReward({ mode: 'batch', score: ({ replies }) => replies.map((each) => each.length) });
    void train({ model: 'a', algorithm: { name: 'grpo', groupSize: 4 }, task: { data: [], reward: [typed, { use: batch }] } });
    void train({ model: 'a', task: { data: 'a.csv', reward: ({ reply }) => reply.length } });
    // @ts-expect-error
    defineReward(() => 'good');
    const env = (): Env => ({ reset: () => 'go', step: () => ({ reward: 1, terminated: true }) });
    void train({ model: 'a', task: { env } }, { onStep: ({ reward }) => reward.toFixed() });
    // @ts-expect-error
    void Policy.load('a', { dtype: 'float64' });`;
  const cwd = folderWith({ 'a.mts': source, 'b.cts': source });
  fs.mkdirSync(path.join(cwd, 'node_modules'));
  fs.symlinkSync(root, path.join(cwd, 'node_modules/thoughtloop'));
  fs.symlinkSync(path.join(root, 'node_modules/@types'), path.join(cwd, 'node_modules/@types'));
  const args = [
    require.resolve('typescript/bin/tsc'),
    '--strict',
    '--noEmit',
    '--skipDefaultLibCheck',
    '--module',
    'node20',
    '--types',
    'node',
    'a.mts',
    'b.cts',
  ];
  t.hasStrict(spawnSync(process.execPath, args, { cwd, encoding: 'utf8' }), {
    status: 0,
    stdout: '',
  });
});

t.test('the library prints nothing, handles no signal, and lets the process end', async (t) => {
  const config = JSON.stringify({
    ...TINY_RUN,
    tasksPerStep: 40,
    out: path.join(folderWith(), 'run'),
  });
  const script = `const before = process.listenerCount('SIGINT'); ${LOAD}
    require('thoughtloop').train(${config}, { signal: new AbortController().signal })
    .then(() => { process.exitCode = 40 + process.listenerCount('SIGINT') - before; })`;
  t.hasStrict(runScript(script), { status: 40, stdout: '', stderr: '' });
});

t.test(
  'leaving in the middle of a call does not crash, in the main thread or a worker',
  async (t) => {
    const exits = `${LOAD} loading.then((policy) => { ${SAMPLE_FOR_LONG}; setTimeout(() => process.exit(7), 100); })`;
    t.hasStrict(runScript(exits), { status: 7, stderr: '' });
    const inWorker = `${LOAD} loading.then((policy) => { ${SAMPLE_FOR_LONG}; setTimeout(() => require('worker_threads').parentPort.postMessage(1), 100); })`;
    const terminates = `const worker = new (require('worker_threads').Worker)(${JSON.stringify(inWorker)}, { eval: true });
    worker.on('message', () => worker.terminate().then(() => console.log('ended')))`;
    t.hasStrict(runScript(terminates), { status: 0, stdout: 'ended\n' });
  },
);

t.test('the packed files are only what runs, and are enough to configure a build', async (t) => {
  const listing = spawnSync('npm', ['pack', '--dry-run', '--json', '--ignore-scripts'], {
    cwd: root,
    encoding: 'utf8',
  }).stdout;
  const files = JSON.parse(listing.slice(listing.indexOf('[')))[0].files.map((file) => file.path);
  t.strictSame(
    files.filter((file) => /(^|\/)(test|bench|docs|lib)\//.test(file)),
    ['lib/support/container.ts', 'lib/support/nvidia-driver.ts'],
  );
  const packed = folderWith();
  for (const file of files) fs.cpSync(path.join(root, file), path.join(packed, file));
  const args = ['-S', packed, '-B', `${packed}/build`, `-DLIBTORCH=${root}/.libtorch`];
  t.hasStrict(spawnSync('cmake', args, { encoding: 'utf8' }), { status: 0, stderr: '' });
});
