import fs from 'node:fs';
import path from 'node:path';
import t from 'tap';
import { ALGORITHMS } from '../../lib/config/algorithm-schema';
import { root } from '../support';

// In the order of the table in docs/architecture.md, which is read so that the two cannot part.
const FOLDERS = Array.from(
  fs
    .readFileSync(path.join(root, 'docs/architecture.md'), 'utf8')
    .replace(/^(?!\| `).*/gm, '')
    .matchAll(/`((?:lib|native)(?:\/\w+)+)`/g),
  ([, folder]) => folder,
).filter((folder, index, all) => all.indexOf(folder) === index);
// A folder within another, such as lib/algorithms/maths, comes after it.
const depthOf = (file: string) =>
  FOLDERS.findLastIndex((folder) => `${file}/`.startsWith(`${folder}/`));

t.test('a folder imports and includes only from the layers below it', async (t) => {
  const files = FOLDERS.flatMap((folder) =>
    fs
      .readdirSync(path.join(root, folder), { recursive: true, encoding: 'utf8' })
      .filter((name) => name.includes('.'))
      .map((name) => path.join(folder, name)),
  );
  const uses = files.flatMap((file) =>
    Array.from(
      fs.readFileSync(path.join(root, file), 'utf8').matchAll(/from '(\.[^']+)'|#include "(.+)"/g),
      ([, imported, included]) => [
        file,
        imported ? path.join(file, '..', imported) : `native/${included}`,
      ],
    ),
  );
  t.ok(uses.length > 500);
  t.strictSame(
    uses.filter(([file, used]) => depthOf(used) < depthOf(file)),
    [],
  );
});

t.test('only their own folder, the registry and the exports know the machines', async (t) => {
  const MACHINES = 'lib/tasks/machines/';
  const sources = fs
    .readdirSync(path.join(root, 'lib'), { recursive: true, encoding: 'utf8' })
    .filter((name) => name.endsWith('.ts'))
    .map((name) => [`lib/${name}`, fs.readFileSync(path.join(root, 'lib', name), 'utf8')]);
  // "machine" alone may mean a host, and "car" is also a unit of counting in answers.
  const mentions = /catapult|mujoco|machines\/|['`](car|machine|cot)['`]/i;
  t.strictSame(
    sources
      .filter(([file, text]) => !file.startsWith(MACHINES) && mentions.test(text))
      .map(([file]) => file)
      .sort(),
    ['lib/config/task-plug-ins.ts', 'lib/index.ts'],
  );

  const imported = sources
    .filter(([file]) => file.startsWith(MACHINES))
    .flatMap(([, text]) => Array.from(text.matchAll(/from '\.\.\/(.+)'/g), ([, used]) => used));
  t.ok(imported.includes('../types/task-plug-in'));
  t.strictSame(
    imported.filter(
      (used) =>
        !/^\.\.\/(types\/|support\/)|\/(statistics|seeds|columns|files|validate|reasoning)$/.test(
          used,
        ),
    ),
    [],
    'and the machines use only the shared types and small helpers',
  );
});

t.test(
  "outside lib/config and lib/algorithms, no line tests a method's name or mode",
  async (t) => {
    const names = [...ALGORITHMS, 'intraMacro', 'macroAction', 'naiveToken'].join('|');
    const testsName = new RegExp(`['"\`](${names})['"\`]|algorithm(\\.name|\\.mode)? [!=]==`);
    t.match("if (run.algorithm === 'ppo')", testsName);
    const lines = fs
      .readdirSync(path.join(root, 'lib'), { recursive: true, encoding: 'utf8' })
      .filter((file) => file.endsWith('.ts') && !/^(config|algorithms)\//.test(file))
      .flatMap((file) =>
        fs
          .readFileSync(path.join(root, 'lib', file), 'utf8')
          .split('\n')
          .map((line) => `${file}: ${line}`),
      );
    t.ok(lines.length > 10_000);
    t.strictSame(
      lines.filter((line) => testsName.test(line)),
      [],
    );
  },
);
