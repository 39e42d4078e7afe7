import { createHash } from 'node:crypto';
import { runInNewContext } from 'node:vm';
import t from 'tap';
import { Arithmetic } from '../../../lib/tasks/games/arithmetic';
import { Blackjack } from '../../../lib/tasks/games/blackjack';
import { EzPoints } from '../../../lib/tasks/games/ezpoints';
import { FrozenLake } from '../../../lib/tasks/games/frozenlake';
import { NumberLine } from '../../../lib/tasks/games/numberline';
import { Sokoban } from '../../../lib/tasks/games/sokoban';
import { near } from '../../support';

const seeds = (count: number) => [...Array(count).keys()];

function playBest(env, seed: number) {
  env.reset({ seed });
  const results = [];
  do results.push(env.step(env.bestAction()));
  while (!results.at(-1).terminated && !results.at(-1).truncated);
  return results;
}

/** The game, reset to the first start whose text matches. */
function startingAt(env, pattern: RegExp) {
  seeds(5000).find((seed) => pattern.test(env.reset({ seed })[1].content));
  return env;
}

for (const Game of [NumberLine, EzPoints, Blackjack, FrozenLake, Sokoban, Arithmetic]) {
  t.test(
    `${Game.name}: the seed fixes the start, and with images only the image shows the state`,
    async (t) => {
      const [text, withImages] = [new Game(), new Game({ observation: 'image' })];
      const views = seeds(40).map((seed) => {
        playBest(text, seed + 1);
        text.reset({ seed });
        const [question, { image }] = (withImages.reset({ seed })[0] as any).content;
        return {
          anchor: text.anchor(),
          same: text.anchor() === withImages.anchor(),
          question: question.text,
          hash: createHash('md5').update(image.data).digest('hex'),
        };
      });
      const distinct = (key) => new Set(views.map(key)).size;
      t.ok(views.every(({ same }) => same) && distinct(({ question }) => question) === 1);
      t.ok(distinct(({ anchor }) => anchor) > 10);
      t.strictSame(
        [distinct(({ hash }) => hash), distinct(({ anchor, hash }) => anchor + hash)],
        Array(2).fill(distinct(({ anchor }) => anchor)),
      );
      t.ok(
        (
          new Game({ observation: 'blank' }).reset({ seed: 1 })[0] as any
        ).content[1].image.data.every((byte) => byte === 255),
      );
    },
  );
}

t.test('the scripted players win every game that can always be won', async (t) => {
  for (const [Game, last, other] of [
    [NumberLine, 1, 0],
    [EzPoints, 10, 0],
    [FrozenLake, 10, 0],
    [Sokoban, 10.9, -0.1],
    [Arithmetic, 1, 0],
  ] as const) {
    const games = seeds(200).map((seed) => playBest(new Game(), seed));
    t.ok(
      games.every(
        (game) =>
          game.at(-1).info.success &&
          game.at(-1).reward === last &&
          game.slice(0, -1).every(({ reward }) => reward === other),
      ),
      Game.name,
    );
  }
});

t.test('blackjack has the known odds of the best play without doubling or a bonus', async (t) => {
  const rewards = seeds(40_000).map((seed) => playBest(new Blackjack(), seed).at(-1).reward);
  const share = (reward: number) =>
    rewards.filter((each) => each === reward).length / rewards.length;
  near(t, [1, 0, -1].map(share), [0.43, 0.09, 0.48], 0.012);
});

t.test('ezpoints punishes a wrong number or formula, and ends after six slots', async (t) => {
  const play = (...marks) => {
    const env = startingAt(new EzPoints(), /Cards: K, 2/);
    return marks.map((mark) => env.step(mark));
  };
  t.strictSame(
    play(5, 2, 2, '+', 10, '=').map(({ reward }) => reward),
    [-1, 0, -1, 0, 0, 10],
  );
  for (const wrong of [[10, '*', 2], [10, 2], [10, '+', 2, '+'], []])
    t.hasStrict(play(...wrong, '=').at(-1), { reward: -1, terminated: true });
  t.hasStrict(play(5, 5, 5, 10, '+', 2, '=').at(-1), {
    reward: -1,
    terminated: false,
    truncated: true,
  });
});

t.test('a hole ends frozenlake, and a wall stops a box', async (t) => {
  const lake = startingAt(new FrozenLake(), /P O/);
  t.hasStrict(lake.step(lake.actions[' right']), {
    reward: 0,
    terminated: true,
    info: { success: false },
  });
  const room = startingAt(new Sokoban(), /P X #/);
  const anchor = room.anchor();
  t.hasStrict(room.step(room.actions[' right']), {
    reward: -0.1,
    terminated: false,
    info: { anchor },
  });
});

t.test("each game's demonstration ends with its best action", async (t) => {
  for (const Game of [NumberLine, EzPoints, Blackjack, FrozenLake, Sokoban, Arithmetic]) {
    const game: any = new Game();
    const agrees = (seed: number) => {
      game.reset({ seed });
      return game.actions[/ \w+$/.exec(game.demonstrate())[0]] === game.bestAction();
    };
    t.ok(seeds(100).every(agrees), Game.name);
  }
});

t.test("arithmetic's thought is right at each step, and no digit is a good guess", async (t) => {
  const game = new Arithmetic();
  const digits = seeds(500).map((seed) => {
    const problem = (game.reset({ seed })[1] as any).content;
    const equations = game.demonstrate().split(' ')[0].split(',');
    const results = equations.map((each) => runInNewContext(each.replace('=', '===')));
    const total = Number(equations.at(-1).split('=')[1]);
    const isRight = results.every(Boolean) && total === runInNewContext(problem);
    return isRight && game.step(total).reward === 1 ? total : -1;
  });
  const shares = seeds(10).map((digit) => digits.filter((each) => each === digit).length / 500);
  t.notOk(digits.includes(-1));
  near(t, shares, Array(10).fill(0.1), 0.05);
});
