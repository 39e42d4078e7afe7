import { createHash } from 'node:crypto';
import { once } from 'node:events';
import fs from 'node:fs';
import http from 'node:http';
import path from 'node:path';
import t from 'tap';
import { Policy } from '../lib';
import { badInput, copyOf, fixture, folderWith } from './support';

const ID = 'tests/tiny';
const COMMIT = 'c'.repeat(40);
const WEIGHTS = 'model.safetensors';

/** A hub on loopback that serves one folder, with a cache of its own. */
async function startHub(
  t,
  { folder = fixture('llama'), token = '', spoil = (bytes: Buffer) => bytes } = {},
) {
  const read = (name: string) => fs.readFileSync(path.join(folder, name));
  const digestOf = (name: string) =>
    (name === WEIGHTS
      ? createHash('sha256')
      : createHash('sha1').update(`blob ${read(name).length}\0`)
    )
      .update(read(name))
      .digest('hex');
  const listing = fs
    .readdirSync(folder)
    .filter((name) => name.includes('.'))
    .map((name) => ({
      type: 'file',
      path: name,
      size: read(name).length,
      ...(name === WEIGHTS
        ? { oid: 'f'.repeat(40), lfs: { oid: digestOf(name) } }
        : { oid: digestOf(name) }),
    }));
  const downloads: string[] = [];
  const server = http.createServer((request, response) => {
    const route = new URL(request.url, 'http://localhost').pathname;
    const name = path.basename(route);
    if (token && request.headers.authorization !== `Bearer ${token}`)
      return response.writeHead(401).end();
    if (route === `/api/models/${ID}/revision/main`)
      return response.end(JSON.stringify({ id: ID, sha: COMMIT }));
    if (route === `/api/models/${ID}/tree/${COMMIT}`) return response.end(JSON.stringify(listing));
    if (route !== `/${ID}/resolve/${COMMIT}/${name}`) return response.writeHead(404).end();
    downloads.push(name);
    response.end(name === WEIGHTS ? spoil(read(name)) : read(name));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const stop = () => server.close().closeAllConnections();
  t.teardown(stop);

  const home = folderWith();
  for (const name of Object.keys(process.env).filter((each) => /^(HF|HUGGINGFACE)_/.test(each)))
    delete process.env[name];
  Object.assign(process.env, {
    HF_HOME: home,
    HF_ENDPOINT: `http://127.0.0.1:${(server.address() as any).port}`,
  });
  return {
    home,
    downloads,
    stop,
    cache: path.join(home, 'hub/models--tests--tiny'),
    digest: digestOf(WEIGHTS),
  };
}

const load = async (options = {}, id = ID) => (await Policy.load(id, options)).dispose();

t.test(
  "a download reports progress, lands in Python's cache layout, and happens once",
  async (t) => {
    const { cache, digest, downloads } = await startHub(t);
    const progress = [];
    await load({ onDownload: (each) => progress.push(each) });
    const { size } = fs.statSync(fixture('llama', WEIGHTS));
    t.strictSame(progress.at(-1), { file: WEIGHTS, received: size, size });
    t.equal(fs.readFileSync(path.join(cache, 'refs/main'), 'utf8'), COMMIT);
    t.equal(
      fs.readlinkSync(path.join(cache, 'snapshots', COMMIT, WEIGHTS)),
      `../../blobs/${digest}`,
    );
    t.notOk(downloads.includes('expected.json'), 'only what is needed');

    downloads.length = 0;
    await load();
    await load({ revision: COMMIT });
    t.strictSame(downloads, []);
    fs.truncateSync(path.join(cache, 'blobs', digest), 100);
    await load();
    t.strictSame(downloads, [WEIGHTS], 'a truncated copy is fetched again');
  },
);

t.test('two loads at once both succeed', async (t) => {
  await startHub(t);
  await t.resolves(Promise.all([load(), load()]));
});

t.test('a wrong checksum is tried again, and never enters the cache', async (t) => {
  let spoilt = 4;
  const { cache, digest } = await startHub(t, {
    spoil: (bytes) => (spoilt-- > 0 ? bytes.fill(1, 5000, 5001) : bytes),
  });
  await t.rejects(load(), /3 tries: its checksum is wrong/);
  t.strictSame(
    fs.readdirSync(path.join(cache, 'blobs')).filter((name) => name.startsWith(digest)),
    [],
  );
  await t.resolves(load());
});

t.test('the token comes from HF_TOKEN or from a login', async (t) => {
  await startHub(t, { token: 'hf_test' });
  await t.rejects(load(), badInput(/answered 401.*HF_TOKEN/));
  process.env.HF_TOKEN = 'hf_test';
  await t.resolves(load());
  const login = await startHub(t, { token: 'hf_saved' });
  fs.writeFileSync(path.join(login.home, 'token'), 'hf_saved\n');
  await t.resolves(load());
});

t.test('offline, or with the hub away, the cache is used', async (t) => {
  const { stop } = await startHub(t);
  process.env.HF_HUB_OFFLINE = '1';
  await t.rejects(load(), badInput(/not in the cache, and HF_HUB_OFFLINE is set/));
  delete process.env.HF_HUB_OFFLINE;
  await load();
  stop();
  await t.resolves(load());
  await t.rejects(load({}, 'tests/other'), /not in the cache, and asking the hub failed/);
  process.env.HF_HUB_OFFLINE = '1';
  await t.resolves(load());
});

t.test(
  'an unknown model says what to check, and an unsupported one costs no weights',
  async (t) => {
    const { downloads } = await startHub(t, {
      folder: copyOf('llama', { 'config.json': { model_type: 'gpt2' } }),
    });
    await t.rejects(load({}, 'tests/tinny'), badInput(/tests\/tinny.*404. Check the spelling/));
    await t.rejects(load(), badInput(/'gpt2' is not supported/));
    t.strictSame(downloads, ['config.json']);
  },
);
