import path from 'node:path';
import { judgeReply } from '../../lib/tasks/machines/judge';
import { machineOptions } from '../../lib/tasks/machines/options';
import { checkSpace, place } from '../../lib/tasks/machines/placement';
import { simulate } from '../../lib/tasks/machines/simulate';
import { readTree } from '../../lib/tasks/machines/tree';
import { fixture, near, readJson, root } from '.';

export const published = readJson(fixture('machines.json'));
export const exampleFile = (name: string) => path.join(root, 'examples/machines', `${name}.json`);
export const example = (name: string) => readJson(exampleFile(name));
export const judge = (tree: unknown, task = 'car', options = {}) =>
  judgeReply(
    typeof tree === 'string' ? tree : JSON.stringify(tree),
    machineOptions({ task, ...options }),
  );
export const logOf = (tree: unknown, options = {}) =>
  simulate(place(readTree(tree)), machineOptions({ task: 'car', ...options }));

/** The root, then [type, parent, face] or, for a two-ended block, two parents and faces. */
export const built = (...blocks: [string, ...number[]][]) => [
  { type: 'Starting Block', id: 0, parent: null, face_id: null },
  ...blocks.map(([type, a, faceA, b, faceB], index) =>
    b === undefined
      ? { type, id: index + 1, parent: a, face_id: faceA }
      : { type, id: index + 1, parent_a: a, face_id_a: faceA, parent_b: b, face_id_b: faceB },
  ),
];
export function fits(tree: unknown) {
  try {
    checkSpace(place(readTree(tree)));
    return true;
  } catch {
    return false;
  }
}
export const within = (t, actual: number, expected: number, share: number) =>
  near(t, [actual], [expected], share * expected);
