import path from 'node:path';
import t from 'tap';
import { type Episode, evaluate, type Policy, Trainer, train } from '../../lib';
import { loadConfig } from '../../lib/config/load';
import {
  badInput,
  fixture,
  folderWith,
  gap,
  ids,
  near,
  parametersOf,
  readJson,
  readLines,
  readTensors,
  rowsOf,
  TINY_GRPO,
  TINY_RUN,
  tinyPolicy,
  toSequence,
} from '../support';
import { adapterGradient, bufferOf, differentiateAll } from '../support/learner';

const ORACLE = readJson(fixture('group-methods.json'));
const GRADIENTS = readTensors(fixture('group-gradients.safetensors'));
const create = (overrides = {}) => Trainer.create(TINY_GRPO, { overrides });
const timeless = ({ seconds, collectSeconds, updateSeconds, ...report }) => report;

/** The loss and the adapter's gradient on the oracle's batch, by the trainer's own path. */
async function onFixedBatch(
  algorithm: object,
  batchTokens: number,
  { mask = undefined, still = false } = {},
) {
  await using policy = await tinyPolicy('llama', { batchTokens });
  const { temperature, maxNewTokens, klCoef, batch } = ORACLE;
  const advantage = () => batch.map((row) => (still ? 0 : row.advantage));
  const settings = loadConfig({
    model: 'none',
    sampling: { temperature, maxNewTokens },
    algorithm: { name: 'grpo', klCoef, advantage, ...algorithm },
  });
  const episodes = batch.map((row) => {
    const { prompt, tokens } = toSequence(row);
    const sample = {
      tokens,
      mask,
      logProbs: Float32Array.from(row.old),
      values: new Float32Array(tokens.length),
    };
    return { terminated: true, steps: [{ prompt, sample, reward: 0 }] };
  });
  const buffer = await bufferOf(policy, episodes, settings);
  const { means } = await differentiateAll(policy, buffer, settings);
  return { ...means, gradient: await adapterGradient(policy) } as any;
}

function matchesGradient(t, gradient: number[], name: string) {
  const expected = GRADIENTS[name].numbers;
  near(t, gradient, expected, 1e-4 * Math.max(...expected.map(Math.abs)), `${name}: gradient`);
}

for (const batchTokens of [512, 3]) {
  t.test(`the loss and its gradient equal TRL's, in batches of ${batchTokens}`, async (t) => {
    for (const [name, expected] of Object.entries<any>(ORACLE.cases)) {
      const { loss, gradient, clipFraction } = await onFixedBatch(expected.algorithm, batchTokens);
      near(t, [loss], [expected.loss], 1e-5, `${name}: loss`);
      matchesGradient(t, gradient, name);
      t.ok(clipFraction > 0 && clipFraction < 1, 'some ratios are clipped');
    }
  });

  t.test(`exact KL equals autograd's under a mask, in batches of ${batchTokens}`, async (t) => {
    const mask = {
      banned: ids(...ORACLE.exactKl.banned),
      bannedEarly: ids(),
      earlyLength: 0,
      forced: ids(),
      forcedPosition: 0,
    };
    const { kl, gradient } = await onFixedBatch({ klEstimator: 'exact', klCoef: 1 }, batchTokens, {
      mask,
      still: true,
    });
    near(t, [kl], [ORACLE.exactKl.kl], 1e-5);
    matchesGradient(t, gradient, 'exactKl');
  });
}

t.test('KL is 0 at the first step, and the reference does not move with the adapter', async (t) => {
  const methods = [
    ...['k1', 'k2', 'k3', 'exact'].map((klEstimator) => ({ name: 'grpo', klEstimator })),
    ...['intraMacro', 'macroAction', 'naiveToken'].map((mode) => ({
      name: 'ppo',
      epochs: 1,
      mode,
      klEstimator: 'exact',
    })),
  ];
  for (const method of methods) {
    await using trainer = await create({
      algorithm: { ...method, klCoef: 0.1 },
      'sampling.temperature': 0.5,
    });
    const episodes = await trainer.collect();
    t.equal((await trainer.step(episodes)).kl, 0, JSON.stringify(method));
    t.ok(Math.abs((await trainer.step()).kl) > 1e-6);
    const { prompt, sample } = episodes[0].steps[0];
    const [reference] = await trainer.policy.score([{ prompt, ...sample }], {
      temperature: 0.5,
      adapter: false,
    });
    near(t, reference.logProbs, sample.logProbs, 1e-6);
  }
});

/** Of replies of one token, exactly: a sum over the vocabulary, which is cheaper than sampling. */
async function expectedReward(policy: Policy, { data, reward }) {
  const rewarded: Int32Array[] = [];
  for (let id = 0; id < policy.base.architecture.vocabulary; id++)
    if (reward({ reply: await policy.decode(ids(id)) })) rewarded.push(ids(id));
  let total = 0;
  for (const row of data) {
    const prompt = await policy.encode([{ role: 'user', content: row.prompt }]);
    const [[{ mask }]] = await policy.sample([prompt], { maxNewTokens: 1 });
    const scores = await policy.score(rewarded.map((tokens) => ({ prompt, tokens, mask })));
    for (const { logProbs } of scores) total += Math.exp(logProbs[0]);
  }
  return total / data.length;
}

t.test('every method raises the expected reward of a learnable task', async (t) => {
  const task = { data: rowsOf(4), reward: ({ reply }) => Number(/^ ?[a-z]/.test(reply)) };
  const methods = [
    ...['grpo', 'drGrpo', 'rloo', 'dapo', 'gspo', 'gigpo'].map((name) => ({ name })),
    ...['clippedMean', 'passAtK', 'passAtKAnalytic'].map((estimator) => ({
      name: 'grpo',
      estimator,
      k: estimator === 'clippedMean' ? undefined : 2,
    })),
    { name: 'grpo', epochs: 2, minibatchSize: 16, dualClip: 3 },
    { name: 'ppo', epochs: 1 },
  ];
  for (const algorithm of methods) {
    const tasksPerStep = algorithm.name === 'ppo' ? 64 : 8;
    const sizes = { tasksPerStep, sampling: { maxNewTokens: 1 } };
    await using trainer = await create({ task, algorithm, 'adapter.rank': 8, ...sizes });
    const before = await expectedReward(trainer.policy, task);
    for (let step = 0; step < 20; step++) await trainer.step();
    // So small a model cannot gain much more than 0.2.
    const gain = (await expectedReward(trainer.policy, task)) - before;
    t.ok(gain > 0.1, JSON.stringify(algorithm), { gain });
  }
});

/** One group with these returns. Undefined stands for a reward that failed. */
async function groupWith(trainer: Trainer, rewards: (number | undefined)[]): Promise<Episode[]> {
  const prompt = await trainer.policy.encode('go');
  const [samples] = await trainer.policy.sample([prompt], {
    n: rewards.length,
    minNewTokens: 4,
    maxNewTokens: 4,
    seed: 1,
  });
  return rewards.map((reward, index) => ({
    group: 0,
    terminated: true,
    steps: [{ prompt, sample: samples[index], reward: reward ?? 0 }],
    ...(reward === undefined && { dropped: 'invalid', error: 'it broke' }),
  }));
}

t.test('a failed reward leaves the statistics and the divisor', async (t) => {
  await using trainer = await create({ 'algorithm.estimator': 'mean' });
  const { report, episodes } = await trainer.learn(await groupWith(trainer, [1, undefined, 0]), {});
  t.strictSame(
    episodes.map(({ steps }) => steps[0].credit?.advantage),
    [0.5, undefined, -0.5],
  );
  t.has(report, { invalid: 1, firstError: 'it broke', reward: 0.5 });

  const divisors = [];
  const loss = ({ totals }) => {
    divisors.push(totals.tokens);
    return { loss: 0, derivatives: {} };
  };
  await using counting = await create({ 'algorithm.loss': loss });
  await counting.step(await groupWith(counting, [1, undefined]));
  t.strictSame(divisors, [4]);
  const empty = await counting.step(await groupWith(counting, [undefined, undefined]));
  t.has(empty, { updates: 0, loss: 0, gradNorm: 0, invalid: 2 });
  t.notOk(Object.values(empty).some(Number.isNaN));
});

t.test('a flat group is counted, costs no pass, and changes no weight', async (t) => {
  await using trainer = await create();
  const learning = await trainer.step(await groupWith(trainer, [0, 1]));
  near(t, [learning.loss, learning.flatGroups], [0, 0], 1e-9, 'the loss says nothing');
  t.ok(learning.gradNorm > 0);
  for (const rewards of [[1, 1], Array(8).fill(0.35), [1, undefined]]) {
    const group = await groupWith(trainer, rewards);
    const [weights, computed] = [
      await parametersOf(trainer.policy),
      await trainer.policy.engine.tokensComputed(),
    ];
    t.has(await trainer.step(group), { flatGroups: 1, gradNorm: 0, updates: 0 });
    t.equal(await trainer.policy.engine.tokensComputed(), computed);
    t.strictSame(await parametersOf(trainer.policy), weights);
  }
});

t.test('a skipped reply still counts in the divisor; a masked one does not', async (t) => {
  const normOf = async (rewards: number[], overrides = {}) => {
    await using trainer = await create({ 'algorithm.estimator': 'mean', ...overrides });
    const group = await groupWith(trainer, rewards);
    Object.assign(group[0].steps[0].sample, { stopReason: 'stopToken' });
    Object.assign(group[1].steps[0].sample, { stopReason: 'stopToken' });
    return (await trainer.step(group)).gradNorm;
  };
  const two = await normOf([1, -1]);
  near(
    t,
    [
      await normOf([1, -1, 0, 0]),
      await normOf([1, -1, 5, -5], { 'algorithm.maskTruncated': true }),
    ],
    [two / 2, two],
    1e-6,
  );
});

t.test('DAPO replaces flat groups by fresh prompts, a bounded number of times', async (t) => {
  const collect = async (reward) => {
    await using trainer = await create({
      algorithm: { name: 'dapo', groupSize: 2, resampleRounds: 2 },
      tasksPerStep: 3,
      'task.reward': Object.assign(reward, { mode: 'batch' }),
    });
    const episodes = await trainer.collect();
    return { trained: episodes.filter(({ dropped }) => !dropped), episodes };
  };
  const some = await collect(({ row }) => [0, row.ground_truth % 2]);
  t.ok(some.episodes.length > 6);
  t.strictSame(
    some.trained.map(({ outcome }) => outcome.reward),
    [0, 1, 0, 1, 0, 1],
  );
  t.equal((await collect(() => [0, 0])).episodes.length, 18);
});

t.test('each epoch has every row once, in a new order', async (t) => {
  await using trainer = await create({ tasksPerStep: 4, 'algorithm.groupSize': 2 });
  let order = '';
  for (let step = 0; step < 3; step++)
    order += (await trainer.collect())
      .flatMap(({ row }, index) => (index % 2 ? [] : row.groundTruth))
      .join('');
  const epochs = [order.slice(0, 6), order.slice(6)];
  t.strictSame(
    epochs.map((epoch) => [...epoch].sort().join('')),
    ['012345', '012345'],
  );
  t.not(epochs[0], epochs[1]);
});

t.test('one seed gives one result, whatever the timing of rewards and evaluations', async (t) => {
  const runWith = async (pause: () => number, evaluates: boolean) => {
    const reward = async (input) => {
      await new Promise((done) => setTimeout(done, pause()));
      return TINY_GRPO.task.reward(input);
    };
    await using trainer = await create({
      'task.reward': reward,
      'task.user': () => 'go on',
      'task.maxSteps': 2,
      evaluation: { tasks: 2 },
    });
    const reports = [timeless(await trainer.step())];
    if (evaluates) await trainer.evaluate();
    reports.push(timeless(await trainer.step()));
    return { reports, weights: await parametersOf(trainer.policy) };
  };
  let calls = 0;
  t.strictSame(await runWith(() => (calls++ * 7) % 20, true), await runWith(() => 0, false));
});

t.test(
  "a user's loss and advantage can reproduce the built-in ones, and their faults are named",
  async (t) => {
    const folder = folderWith({
      'loss.ts': `export default ({ advantages, totals }) => ({
      loss: 0, derivatives: { logProbs: [...advantages].map((a) => -a / totals.tokens) }, statistics: { step: 7 } });`,
      'advantage.js':
        'module.exports = (group) => group.map(({ reward }) => [reward - group.reduce((a, b) => a + b.reward, 0) / group.length]);',
    });
    await using own = await create({
      'algorithm.loss': path.join(folder, 'loss.ts'),
      'algorithm.advantage': path.join(folder, 'advantage.js'),
    });
    await using builtIn = await create({ 'algorithm.estimator': 'mean' });
    const [report, expected] = [await own.step(), await builtIn.step()];
    t.ok(expected.gradNorm > 0);
    near(t, [report.gradNorm, report['loss.step'], report.step], [expected.gradNorm, 7, 1], 1e-6);

    const faults: [object, RegExp][] = [
      [{ advantage: () => [1] }, /algorithm.advantage: result needs an entry for each episode/],
      [{ advantage: (group) => group.map(() => NaN) }, /result\[0\] must be a finite number/],
      [{ advantage: () => JSON.parse('{') }, /algorithm.advantage threw/],
      [
        { loss: () => ({ loss: 0, derivatives: { logProbs: [1] } }) },
        /a number for each of the \d+ tokens/,
      ],
      [
        { loss: () => ({ loss: 0, derivatives: { logprobs: [] } }) },
        /Did you mean derivatives.logProbs/,
      ],
      [
        { loss: ({ entropy }) => ({ loss: 0, derivatives: { entropy } }) },
        /by entropy without saying/,
      ],
      [{ loss: {} }, /algorithm.loss: compute is missing/],
    ];
    for (const [algorithm, message] of faults) {
      const run = async () => {
        await using trainer = await create({ algorithm });
        await trainer.step();
      };
      await t.rejects(run(), badInput(message), String(message));
    }
  },
);

t.test(
  "a GiGPO run logs each step's anchor and advantages, and evaluates as it goes",
  async (t) => {
    const out = path.join(folderWith(), 'run');
    const overrides = {
      'algorithm.name': 'gigpo',
      'algorithm.groupSize': 3,
      'task.options.rewards': 'success',
      evaluation: { tasks: 2, every: 2 },
    };
    await train(TINY_RUN, { out, overrides });
    t.strictSame(
      readLines(path.join(out, 'evaluations.jsonl')).map(({ step }) => step),
      [0, 2, 3],
    );
    const [metrics] = readLines(path.join(out, 'metrics.jsonl'));
    t.ok(metrics.clusterSize > 1 && metrics.loneSteps < 1);
    const episodes = readLines(path.join(out, 'episodes.jsonl'));
    t.equal(
      new Set(episodes.slice(0, 3).map(({ steps }) => steps[0].anchor)).size,
      1,
      'a group starts alike',
    );
    t.strictSame(
      [...new Set(episodes.map(({ endReason, reward }) => `${endReason} ${reward}`))].sort(),
      ['environment 1', 'timeLimit 0'],
    );
    const errors = episodes.flatMap(({ steps, reward }) =>
      steps.map((step, turn) =>
        gap(
          [step.returnToGo, step.advantage],
          [reward * 0.95 ** (steps.length - 1 - turn), step.episodeAdvantage + step.stepAdvantage],
        ),
      ),
    );
    t.ok(Math.max(...errors) < 1e-9);
    t.match(episodes[0].steps[0].anchor, /^Position: \d. Target: \d.$/);
  },
);

t.test("a reward on messages with step outputs trains as the game's own reward does", async (t) => {
  const stepWith = async (name, task) => {
    await using trainer = await Trainer.create(TINY_RUN, {
      overrides: {
        task: { env: 'frozenlake', ...task },
        algorithm: { name, groupSize: 8 },
        'scoring.episodeReturn': 'sum',
        'sampling.maxNewTokens': 1,
      },
    });
    const episodes = await trainer.collect();
    const { gradNorm } = await trainer.step(episodes);
    return { gradNorm, rewards: episodes.map(({ steps }) => steps.map(({ reward }) => reward)) };
  };
  const reward = path.join(__dirname, '../../examples/frozen-lake/reward.ts');
  for (const name of ['gigpo', 'grpo']) {
    const own = await stepWith(name, { options: { rewards: 'success' } });
    t.strictSame(new Set(own.rewards.map((turns) => turns.at(-1))), new Set([0, 1]));
    t.strictSame(await stepWith(name, { options: { rewards: 'none' }, reward }), own);
  }
});

t.test(
  'a run names what it could not save, and is never evaluated on rows it learnt from',
  async (t) => {
    const out = path.join(folderWith(), 'run');
    const given = { 'task.data': rowsOf(20), 'task.reward': TINY_GRPO.task.reward };
    const { after } = await train(TINY_GRPO, { out, overrides: { ...given, evaluation: {} } });
    t.has(after, { heldOut: true, episodes: 8 });
    await t.rejects(evaluate(out), badInput(/task.data was given in code/));
    await t.rejects(
      evaluate(out, { overrides: { 'task.data': rowsOf(20) } }),
      badInput(/task.reward was given in code/),
    );
    t.strictSame(await evaluate(out, { overrides: given }), after);
    await t.rejects(
      evaluate(out, { overrides: { ...given, 'evaluation.holdOut': 0.5 } }),
      badInput(/cannot grow/),
    );
    await t.rejects(
      evaluate(out, { overrides: { ...given, 'evaluation.data': rowsOf(5) } }),
      badInput(/5 rows of task.data, which the run has learnt from/),
    );
  },
);
