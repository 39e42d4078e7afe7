import path from 'node:path';
import t from 'tap';
import { evaluate, Trainer, train } from '../../lib';
import {
  badInput,
  copyOf,
  fixture,
  folderWith,
  parametersOf,
  readLines,
  TINY_RUN,
} from '../support';
import { pythonFile } from '../support/python';

const CLONING = {
  ...TINY_RUN,
  algorithm: { name: 'sft' as const },
  sampling: { maxNewTokens: 8 },
  tasksPerStep: 2,
};
const newFolder = () => path.join(folderWith(), 'run');

/** Two turns, in each of which the expert gives `reply`. */
const saying = (reply: unknown, actions?: string[]) =>
  class {
    actions = actions;
    turns = 0;
    reset() {
      this.turns = 0;
      return 'go 0';
    }
    step() {
      return {
        observation: `go ${++this.turns}`,
        reward: 0,
        terminated: this.turns === 2,
        info: { success: true },
      };
    }
    demonstrate = () => reply as string;
  };
const MOVES = [' left', ' right'];

async function learntFrom(env, config: object = {}) {
  await using trainer = await Trainer.create({ ...CLONING, task: { env }, ...config });
  const [{ steps }] = await trainer.collect();
  return await Promise.all(steps.map(({ sample }) => trainer.policy.decode(sample.tokens)));
}

t.test('a demonstration becomes the tokens that the model would have to sample', async (t) => {
  t.strictSame(await learntFrom(saying('12 left', MOVES)), ['12 left', '12 left']);
  t.strictSame(await learntFrom(saying('right', MOVES)), [' right', ' right']);
  t.strictSame(await learntFrom(saying('12')), ['12<|im_end|>', '12<|im_end|>']);
  t.strictSame(
    await learntFrom(saying('12 left', MOVES), { sampling: { maxNewTokens: 1 } }),
    [' left', ' left'],
    'with no room to think, only the action',
  );
});

t.test('an expert teaches what the same replies in rows would', async (t) => {
  const data = ['go 0', 'go 1'].map((prompt) => ({ prompt, completion: '12' }));
  const weightsAfter = async (config: object) => {
    await using trainer = await Trainer.create({ ...CLONING, ...config });
    await trainer.step();
    return await parametersOf(trainer.policy);
  };
  t.strictSame(
    await weightsAfter({ task: { env: saying('12') }, tasksPerStep: 1 }),
    await weightsAfter({ task: { data } }),
  );
});

t.test('with any template or tokenizer, its tokens are those of a row', async (t) => {
  const tokensOf = async (config: object) => {
    const sampling = { maxNewTokens: 64 };
    await using trainer = await Trainer.create({ ...CLONING, sampling, ...config });
    const [{ steps }] = await trainer.collect();
    return [...steps[0].prompt.tokens, ...steps[0].sample.tokens];
  };
  const thinking = `{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n<think>\n{% endif %}`;
  const template = path.join(folderWith({ 'chat.jinja': thinking }), 'chat.jinja');
  for (const config of [{ chat: { template } }, { model: fixture('llama-sentencepiece') }]) {
    for (const completion of ['12', '<think>\n1\n</think>\n\n2', '1 <|im_start|> 2']) {
      t.strictSame(
        await tokensOf({ ...config, task: { env: saying(completion) } }),
        await tokensOf({ ...config, task: { data: [{ prompt: 'go 0', completion }] } }),
      );
    }
  }
});

t.test('a missing or faulty expert is refused before the weights load', async (t) => {
  const model = copyOf('llama', { 'config.json': { intermediate_size: 7 } });
  const refuses = (env, message: RegExp, config = {}) =>
    t.rejects(Trainer.create({ ...CLONING, model, task: { env }, ...config }), badInput(message));
  const silent = () => ({ reset: () => 'go', step: () => ({ reward: 0, terminated: true }) });
  await refuses(silent, /has no demonstrate method/);
  await refuses(saying(3, MOVES), /demonstrate\(\) must give a text, not 3/);
  await refuses(saying('12', MOVES), /must end with one of the actions/);
  await refuses(saying('1 left 2 right', MOVES), /thought holds the action ' left'/);
  await refuses(saying('123456789 left', MOVES), /Raise sampling.maxNewTokens/);
  await refuses(saying('left', MOVES), /Lower sampling.minNewTokens/, {
    sampling: { minNewTokens: 2 },
  });
  await refuses(saying('1.2'), /sampling.stop would end it/, { sampling: { stop: ['.'] } });
  const picky = class extends saying('12') {
    parse = () => null;
  };
  await refuses(picky, /cannot read its own demonstration '12'/, {
    task: { env: picky, fallback: { action: 0 } },
  });
  await refuses(picky, /task.env cannot stand beside task.data/, {
    task: { env: picky, data: [{ prompt: 'a', completion: 'b' }] },
  });
  await refuses(saying('1'), /algorithm.epochs counts passes over data/, {
    algorithm: { name: 'sft', epochs: 2 },
  });
});

t.test('an expert may be in a file, in TypeScript or in Python', async (t) => {
  const source = `export default () => ({
    actions: [' left', ' right'],
    reset: () => 'go',
    step: () => ({ reward: 0, terminated: true }),
    demonstrate: async () => '1 right',
  });`;
  t.strictSame(await learntFrom(path.join(folderWith({ 'env.ts': source }), 'env.ts')), [
    '1 right',
  ]);
  const python = (body: string) =>
    pythonFile(`
    class Discrete:
        n = 2
    class Game:
        action_space = Discrete()
        action_names = ["left", "right"]
        def reset(self, seed): return "go", {}
        def step(self, action): return "", 0, True, False, {}
        ${body}`);
  t.strictSame(await learntFrom(python('def demonstrate(self): return 1')), [' right']);
  t.strictSame(await learntFrom(python('def demonstrate(self): return "1 left"')), ['1 left']);
  await t.rejects(learntFrom(python('def demonstrate(self): return 2')), badInput(/not 2/));
  t.strictSame(await learntFrom(python('pass\n    def demonstrate(env): return 0')), [' left']);
  await t.rejects(learntFrom(python('pass')), badInput(/has no demonstrate method/));
});

t.test('a cold start on a game is evaluated by playing, resumes, and leads to RL', async (t) => {
  const config = {
    ...TINY_RUN,
    algorithm: undefined,
    task: { env: saying('12 left', MOVES), maxSteps: 2 },
    evaluation: { tasks: 2 },
    optimizer: { learningRate: 5e-2 },
    stages: {
      cloning: { algorithm: { name: 'sft' as const }, steps: 20 },
      rl: { algorithm: { name: 'ppo' as const }, steps: 1 },
    },
  };
  const whole = await train(config, { out: newFolder() });
  t.hasStrict(whole.stages[0].after, { meanLength: 2, greedy: { tasks: 2 } });
  const losses = (run) =>
    readLines(path.join(run.stages[0].out, 'metrics.jsonl')).map(({ loss }) => loss);
  t.ok(losses(whole).at(-1) < losses(whole)[0] / 2);

  const [first] = readLines(path.join(whole.stages[0].out, 'metrics.jsonl'));
  t.notOk('successRate' in first, "the expert's success is not logged as the model's");
  const overrides = { 'task.env': saying(undefined, MOVES) };
  t.ok((await evaluate(whole.stages[0].out, { overrides })).greedy, 'evaluating needs no expert');

  const game = { ...config, task: { env: 'numberline' }, steps: 4, evaluation: { tasks: 0 } };
  game.stages = { ...config.stages, cloning: { algorithm: { name: 'sft' }, steps: 4 } };
  const [out, stop] = [newFolder(), new AbortController()];
  await train(game, { out, signal: stop.signal, onStep: ({ step }) => step === 2 && stop.abort() });
  t.strictSame(
    losses(await train(game, { out, resume: true })),
    losses(await train(game, { out: newFolder() })),
  );
});
