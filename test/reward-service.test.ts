import { once } from 'node:events';
import fs from 'node:fs';
import http from 'node:http';
import path from 'node:path';
import { json } from 'node:stream/consumers';
import t from 'tap';
import { train } from '../lib';
import { badInput, folderWith, playScript, rowsOf, TINY_GRPO } from './support';

const KEY = 'key-for-this-test';
process.env.TEST_REWARD_KEY = KEY;

/** Answers with these statuses in turn, and then with 200. 0 never answers. */
async function serve(t, ...statuses: number[]) {
  const requests = [];
  const server = http.createServer(async (request, response) => {
    if (request.url !== '/evaluate') return response.writeHead(404).end();
    const body: any = await json(request);
    const status = statuses[requests.push({ body, headers: request.headers }) - 1] ?? 200;
    const result = {
      score: body.messages.at(-1).content.length,
      is_score_valid: true,
      reason: null,
      metrics: {},
      step_outputs: null,
      error: null,
      newer: 1,
    };
    return (
      status === 0 ||
      response.writeHead(status).end(status === 200 ? JSON.stringify(result) : `no, ${KEY}`)
    );
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const stop = () => {
    server.closeAllConnections();
    server.close();
  };
  t.teardown(stop);
  const url = `http://127.0.0.1:${(server.address() as any).port}`;
  return { requests, stop, reward: { url, apiKeyEnv: 'TEST_REWARD_KEY' } };
}

const play = (reward: object, data: object[] = rowsOf(1)) =>
  playScript({ data, reward }, () => 'four', { scoring: { timeoutSeconds: 1 } });

t.test("a request has reward-kit's shape, and carries the key", async (t) => {
  const { requests, reward } = await serve(t);
  const data = [{ prompt: 'go', ground_truth: { to: 1 } }];
  t.equal((await play({ ...reward, options: { strict: true } }, data)).evaluation.meanReward, 4);
  await play({ url: `${reward.url}/evaluate` }, [{ prompt: 'go' }]);
  t.strictSame(requests[0].body, {
    messages: [
      { role: 'user', content: 'go' },
      { role: 'assistant', content: 'four' },
    ],
    ground_truth: '{"to":1}',
    kwargs: { row: data[0], prompt_message_count: 1, strict: true },
  });
  t.has(requests[0].headers, { 'x-api-key': KEY, authorization: `Bearer ${KEY}` });
  t.strictSame(
    [requests[1].body.ground_truth, requests[1].headers.authorization],
    [null, undefined],
  );
});

t.test('only timeouts, 429 and 5xx are tried again', async (t) => {
  t.has((await play((await serve(t, 429, 0)).reward)).evaluation, { meanReward: 4, invalid: 0 });
  await t.rejects(
    play((await serve(t, 500, 503, 500)).reward),
    badInput(/The only episode failed.*answered 500: no, \(the key\)/),
  );
  for (const status of [401, 403, 422, 307]) {
    const { requests, reward } = await serve(t, status);
    await t.rejects(play(reward), badInput(new RegExp(`^The reward .* answered ${status}`)));
    t.equal(requests.length, 1);
  }
});

t.test('a missing key or service is named at the start, and the key is never saved', async (t) => {
  const { reward, stop } = await serve(t);
  await t.rejects(play({ ...reward, apiKeyEnv: 'TEST_UNSET_KEY' }), badInput(/not set/));
  const { out } = await train(TINY_GRPO, {
    out: folderWith(),
    overrides: { 'task.reward': reward, steps: 1 },
  });
  const saved = ['config.yaml', 'episodes.jsonl', 'metrics.jsonl']
    .map((name) => fs.readFileSync(path.join(out, name), 'utf8'))
    .join();
  t.ok(saved.includes('TEST_REWARD_KEY') && !saved.includes(KEY));
  stop();
  await t.rejects(play(reward), badInput(/nothing answers at http:\/\/127.0.0.1/));
});
