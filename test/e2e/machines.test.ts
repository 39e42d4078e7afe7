import fs from 'node:fs';
import path from 'node:path';
import t from 'tap';
import { judgeReply } from '../../lib/tasks/machines/judge';
import { machineOptions } from '../../lib/tasks/machines/options';
import { machineReply } from '../../lib/tasks/machines/prompt';
import { syntheticRows } from '../../lib/tasks/machines/synthetic';
import { ConfiguredPlugIn } from '../../lib/tasks/plug-ins';
import { badInput, folderWith, playScript, runCommand, runScript } from '../support';
import { built, example, exampleFile, judge, within } from '../support/machines';

t.test(
  'the machine reward runs in the worker pool, and reports file, spatial and overall validity',
  async (t) => {
    const overlapping = built(['Powered Wheel', 0, 0], ['Powered Wheel', 0, 2]);
    const replies = {
      a: JSON.stringify(example('four-wheel-car')),
      b: JSON.stringify(overlapping),
      c: 'no',
      d: 'no',
    };
    const data = Object.keys(replies).map((prompt) => ({ prompt }));
    const { evaluation, episodes } = await playScript(
      { data, reward: 'car' },
      ({ messages }) => replies[messages[1].content as string],
    );
    t.has(evaluation, {
      validityRate: 0.25,
      metrics: { fileValidity: 0.5, spatialValidity: 0.5, nonZero: 0.25 },
    });
    within(t, evaluation.bestReward, 25.5, 0.05);
    t.match(episodes[0].messages[0], { role: 'system', content: /- Log: .*left 1 2 3/ });
    await t.rejects(
      playScript({ data, reward: { use: 'car', options: { wall: false } } }, () => ''),
      badInput(/unknown key wall/),
    );
  },
);

t.test('the report gets a replay of a machine that can be read, and of no other', async (t) => {
  const plugIn = await ConfiguredPlugIn.among([{ use: 'car', weight: 1, options: {} }]);
  const render = (reply: string) => plugIn.render({ reply, row: {}, ground_truth: undefined });
  const { frames } = (await render(JSON.stringify(example('four-wheel-car')))).replay;
  within(t, frames.at(-1)[0][2] - frames[0][0][2], 25.5, 0.05);
  t.strictSame(await render('no'), {});
});

t.test('a simulation that fails is counted and scored 0, and the others go on', async (t) => {
  const absurd = { ...machineOptions({ task: 'car' }), gravity: -1e4 };
  await t.rejects(judgeReply(JSON.stringify(built()), absurd), /broke down/);

  // The most blocks allowed, all loose: rows of ball joints, all round a mast.
  const blocks: any[] = [
    ['Log', 0, 4],
    ['Log', 1, 0],
  ];
  for (let row = 0; blocks.length < 127; row++)
    for (let link = 0; link < 6 && blocks.length < 127; link++)
      blocks.push(
        link
          ? ['Ball Joint', blocks.length, 0]
          : ['Ball Joint', 1 + (row % 2), 1 + Math.floor(row / 2)],
      );
  const { evaluation, episodes } = await playScript(
    { data: [{ prompt: 'a' }, { prompt: 'b' }], reward: 'car' },
    ({ messages }) => (messages[1].content === 'a' ? JSON.stringify(built(...blocks)) : 'no'),
    { scoring: { timeoutSeconds: 0.25 } },
  );
  t.has(evaluation, { episodes: 2, invalid: 1, meanReward: 0 });
  t.match(episodes[0], { error: /The reward car failed/, outcome: { reward: 0 } });
});

for (const task of ['car', 'catapult']) {
  t.test(`synthetic ${task}s are valid, varied, seeded and mostly not the best`, async (t) => {
    const options = machineOptions({ task });
    const rows: any[] = await syntheticRows({ count: 60, seed: 1 }, options);
    const scores = rows.map(({ score }) => score);
    t.ok(new Set(scores).size > 12 && Math.min(...scores) > 0);
    t.ok(scores.reduce((a, b) => a + b) / 60 < 0.7 * Math.max(...scores));
    t.has(await judge(machineReply(rows[0].cot, rows[0].machine), task), {
      valid: true,
      score: scores[0],
    });
    const few = (seed: number) => syntheticRows({ count: 2, seed }, options);
    const [first, other, again] = [await few(1), await few(2), await few(1)];
    t.strictSame(again, first);
    t.notSame(other, first);
  });
}

t.test('importing the library does not load MuJoCo', async (t) => {
  const counting = `let loads = 0;
    const { instantiate } = WebAssembly;
    WebAssembly.instantiate = (...args) => (loads++, instantiate(...args));
    require('./dist');
    setTimeout(async () => {
      const before = loads;
      await require('./dist').judgeMachine(${JSON.stringify(built())}, { task: 'car' });
      console.log(before, loads > 0);
    }, 500);`;
  t.equal(runScript(counting).stdout, '0 true\n');
});

t.test('the command scores a tree, and writes a page in which text stays text', async (t) => {
  const tree = fs.readFileSync(exampleFile('motor-catapult'), 'utf8');
  const folder = folderWith({
    '<b>.json': `\uFEFF${tree.replaceAll('\n', '\r\n')}`,
    'bad.json': '{',
  });
  const result = JSON.parse(
    runCommand(folder, 'machine <b>.json --task catapult --page page.html --json').stdout,
  );
  t.strictSame(result, JSON.parse(JSON.stringify(await judge(tree, 'catapult'))));
  const page = fs.readFileSync(path.join(folder, 'page.html'), 'utf8');
  t.notMatch(page, /<b>|https?:|src=/);
  t.match(page, /&#60;b&#62;\.json/);
  t.match(runCommand(folder, 'machine bad.json --task car'), {
    status: 0,
    stdout: /Not valid.*not JSON/,
  });
  t.match(runCommand(folder, 'machine bad.json --task boat'), {
    status: 2,
    stderr: /'car' or 'catapult'/,
  });
  t.match(runCommand(folder, 'machine absent.json --task car'), {
    status: 2,
    stderr: /absent\.json/,
  });
});
