import t from 'tap';
import { gigpoAdvantages, judgeMachine } from '../../lib';
import { machineReply } from '../../lib/tasks/machines/prompt';
import Workshop from '../../lib/tasks/machines/workshop';
import { badInput, near, playScript } from '../support';
import { built, example, within } from '../support/machines';

const CAR = example('four-wheel-car');
const CUBE = built();
const fenced = (machine: unknown) => machineReply('', machine);

async function play(replies: string[], options: object = {}) {
  const seen: string[] = [];
  const { episodes } = await playScript(
    { env: 'workshop', options: { task: 'car', ...options } },
    ({ messages }) => replies[seen.push(messages.at(-1).content as string) - 1],
    { algorithm: { name: 'gigpo' }, evaluation: { tasks: 1, samples: 1 } },
  );
  return { seen, ...episodes[0] };
}

t.test('judgeMachine takes blocks or a reply, and refuses only wrong arguments', async (t) => {
  const judgement = await judgeMachine(CAR, { task: 'car' });
  within(t, judgement.score, 25.5, 0.05);
  t.strictSame(await judgeMachine(`Here: ${fenced(CAR)}`, { task: 'car' }), judgement);
  t.has(await judgeMachine(CAR, { task: 'car', blocks: ['Ballast'] }), { valid: false, score: 0 });
  await t.rejects(judgeMachine(CAR, { task: 'boat' } as any), badInput(/judgeMachine.*task/));
  await t.rejects(judgeMachine(7 as any, { task: 'car' }), badInput(/list of blocks/));
  await t.rejects(judgeMachine([{ id: 1n }], { task: 'car' }), badInput(/not JSON/));
});

t.test('the model sees each result, and its return is the score of its last machine', async (t) => {
  const { score } = await judgeMachine(CAR, { task: 'car' });
  const { seen, steps, outcome } = await play(['```json\n[{]```', fenced(CAR), fenced(CUBE)]);
  t.notMatch(seen[0], /Your machine/);
  t.match(
    seen[1],
    /```json\n\[\{\]\n```\nIt is not valid. The machine is not JSON.*Tries left: 2/s,
  );
  t.match(seen[2], new RegExp(`Powered Wheel.*It drove ${score.toFixed(1)} m.*left: 1`, 's'));
  near(t, [...steps.map(({ reward }) => reward), outcome.reward], [0, score, -score, 0], 1e-3);
});

t.test('keeping a machine ends the episode, but there must be one to keep', async (t) => {
  const kept = await play([fenced(CAR), '<think>Hm.</think><cot>It is fast.</cot> keep']);
  t.hasStrict(kept, { terminated: true, outcome: { length: 2, reward: kept.steps[0].reward } });
  t.equal((await play(['Keep it.', `Keep going: ${fenced(CAR)}`], { rounds: 2 })).steps.length, 2);
  await t.rejects(play([], { rounds: 0 }), badInput(/rounds/));
});

t.test('GiGPO compares the revisions of one machine, however it was spelt', async (t) => {
  const spaced = `<cot>Wheels.</cot> \`\`\`json ${JSON.stringify(CAR, null, 4)}\`\`\``;
  const group = [
    await play([fenced(CAR), 'Keep it.']),
    await play([spaced, fenced(CUBE), 'Keep it.']),
  ];
  const [kept, spoilt] = gigpoAdvantages(group).map(([, revision]) => revision);
  t.equal(kept.cluster, spoilt.cluster);
  near(t, [kept.stepAdvantage], [group[0].outcome.reward / 2], 1e-3);
});

for (const task of ['car', 'catapult']) {
  t.test(`the expert's ${task} works, and no revision makes it worse`, async (t) => {
    const episodes = [];
    for (let seed = 0; seed < 8; seed++) {
      const workshop = new Workshop({ task });
      workshop.reset({ seed });
      const results = [];
      do results.push(await workshop.step(await workshop.demonstrate()));
      while (!results.at(-1).terminated);
      episodes.push(results.map(({ reward }) => reward));
    }
    t.ok(episodes.every(([first, ...later]) => first > 0 && later.every((gain) => gain >= 0)));
    t.strictSame(new Set(episodes.map((gains) => gains[1] > 0)), new Set([true, false]));
  });
}
