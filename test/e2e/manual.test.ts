import { spawnSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import Ajv from 'ajv';
import t, { type Test } from 'tap';
import { parse } from 'yaml';
import { loadPlan } from '../../lib/config/load';
import { withReference } from '../../scripts/config-reference';
import { schemaText } from '../../scripts/config-schema';
import { fixture, folderWith, root, runCommand } from '../support';

const read = (file: string) => fs.readFileSync(path.join(root, file), 'utf8');
const filesIn = (folder: string, ending: string) =>
  fs
    .readdirSync(path.join(root, folder), { recursive: true, encoding: 'utf8' })
    .filter((name) => name.endsWith(ending))
    .map((name) => path.join(folder, name));
const PAGES = ['README.md', ...filesIn('docs', '.md')];

t.test(
  'the reference and the JSON Schema are current: `npm run reference` makes them',
  async (t) => {
    const page = read('docs/config.md');
    t.equal(page, withReference(page));
    t.equal(read('config.schema.json'), schemaText());
  },
);

t.test('the JSON Schema accepts every recipe and example, and refuses mistakes', async (t) => {
  const accepts = new Ajv({ strict: false, validateFormats: false }).compile(
    JSON.parse(read('config.schema.json')),
  );
  for (const file of [...filesIn('recipes', '.yaml'), ...filesIn('examples', '.yaml')])
    t.ok(accepts(parse(read(file))), file, { errors: accepts.errors });
  for (const wrong of [
    { stepz: 1 },
    { algorithm: { name: 'ppo', groupSize: 4 } },
    { task: { reward: [{ uze: 'a' }] } },
    { stages: { first: { sampling: { topP: 2 } } } },
  ])
    t.notOk(accepts(wrong), JSON.stringify(wrong));
});

t.test('every link leads to a file, and to a heading in it', async (t) => {
  const anchorsOf = (file: string) =>
    Array.from(read(file).matchAll(/^#+ (.*)/gm), ([, heading]) =>
      heading
        .toLowerCase()
        .replace(/[^\w -]/g, '')
        .replaceAll(' ', '-'),
    );
  const broken = PAGES.flatMap((page) =>
    [...read(page).matchAll(/\]\((?!https?:)([^)#\s]*)(?:#([^)]+))?\)/g)].flatMap(
      ([link, file, anchor]) => {
        const target = file ? path.join(path.dirname(page), file) : page;
        return fs.existsSync(path.join(root, target)) &&
          (!anchor || anchorsOf(target).includes(anchor))
          ? []
          : `${page}: ${link}`;
      },
    ),
  );
  t.strictSame(broken, []);
});

/** Each fenced block of this language, with its page. */
function examplesIn(language: string) {
  const examples = PAGES.flatMap((page) =>
    Array.from(
      read(page).matchAll(new RegExp(`^\`\`\`${language}\\n(.*?)^\`\`\``, 'gms')),
      ([, text]) => [page, text],
    ),
  );
  if (examples.length === 0) throw new Error(`The manual has no ${language} example to try.`);
  return examples;
}

function projectWith(files: Record<string, string>) {
  const folder = folderWith(files);
  fs.mkdirSync(path.join(folder, 'node_modules'));
  fs.symlinkSync(root, path.join(folder, 'node_modules/thoughtloop'));
  return folder;
}

/** Actions must be tokens of the real model. */
function shrunk(program: string) {
  const brief = program.replace(/\b(steps|tasks): \d+/g, '$1: 1');
  return brief.includes('actions')
    ? brief.replace('steps: 1', 'steps: 1, tasksPerStep: 2')
    : brief.replace(/HuggingFaceTB\/[\w-]+/, fixture('llama'));
}

t.test("the manual's programs run for one step, and print no error", async (t) => {
  t.plan(6);
  for (const [page, text] of examplesIn('js')) {
    const cwd = projectWith({ 'example.mjs': shrunk(text) });
    t.hasStrict(
      spawnSync(process.execPath, ['example.mjs'], { cwd, encoding: 'utf8' }),
      { status: 0, stderr: '' },
      page,
    );
  }
});

t.test("the manual's rewards give a right reply 1 and a wrong one 0", async (t) => {
  const replies = ['2', 'it is 3']
    .map((completion) => JSON.stringify({ prompt: '1 + 1?', completion, ground_truth: '2' }))
    .join('\n');
  for (const [page, text] of examplesIn('ts')) {
    const { stdout } = runCommand(
      projectWith({ 'reward.ts': text, 'replies.jsonl': replies }),
      'score ./reward.ts replies.jsonl --json',
    );
    t.match(stdout, /"score":1.*"score":0/, page);
  }
});

t.test("the manual's configs load", async (t) => {
  for (const [page, text] of examplesIn('yaml')) {
    const config = parse(text);
    const task = config.task?.env ? config.task : { data: 'any.jsonl', ...config.task };
    t.ok(loadPlan({ model: 'any', ...config, task }).stages[0].settings.task, page);
  }
});

/** Runs each line of these shell blocks, training a tiny model for one step. */
function runOnTinyModel(t: Test, cwd: string, blocks: string[]) {
  for (const command of blocks.join('').trim().replaceAll('npx thoughtloop ', '').split('\n')) {
    const small = command.startsWith('train')
      ? ` model=${fixture('llama')} steps=1 evaluation.tasks=1`
      : '';
    t.hasStrict(runCommand(cwd, command + small), { status: 0 }, command);
  }
}

t.test("the README's commands for a reward of one's own work, on a tiny model", async (t) => {
  const cwd = projectWith({});
  const [, text] = examplesIn('sh').find(([, each]) => each.includes(' init '));
  runOnTinyModel(t, cwd, [text]);
  const [, schema] = /\$schema=(.*)/.exec(fs.readFileSync(`${cwd}/my-task/config.yaml`, 'utf8'));
  t.ok(fs.existsSync(path.join(cwd, 'my-task', schema)));
});

t.test('the tutorial shows the config that init writes, and runs on a tiny model', async (t) => {
  const blocksIn = (language: string) =>
    examplesIn(language).flatMap(([page, text]) => (page === 'docs/tutorial.md' ? text : []));
  const cwd = projectWith({ 'ask.mjs': blocksIn('mjs')[0] });
  runOnTinyModel(t, cwd, blocksIn('sh'));
  t.strictSame(
    parse(blocksIn('yaml')[0]),
    parse(fs.readFileSync(`${cwd}/my-task/config.yaml`, 'utf8')),
  );
  t.hasStrict(spawnSync(process.execPath, ['ask.mjs'], { cwd, encoding: 'utf8' }), {
    status: 0,
    stderr: '',
  });
});
