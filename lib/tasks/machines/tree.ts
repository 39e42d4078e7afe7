/** Reads a construction tree, in any of its three spellings, and checks it as a file. */

import { isRecord } from '../../support/plain';
import { messageOf, show } from '../../types/errors';
import { type BlockType, blockType, ROOT } from './blocks';

const MAX_BLOCKS = 128;
const MAX_CHARACTERS = 200_000;

/** Why a machine is not valid. It is a verdict on the machine, and no fault in the program. */
export class Invalid extends Error {}

export interface Mount {
  parent: number;
  face: number;
}

/** The root has no mount, a Spring or a Brace two, and any other block one. */
export interface Block {
  type: BlockType;
  mounts: readonly Mount[];
}

export type Tree = readonly Block[];

/** The paper's spelling has our keys, with numbers for types. The other is its code's. */
const SPELLINGS = {
  ours: { type: 'type', index: 'id', face: 'face_id' },
  reference: { type: 'id', index: 'order_id', face: 'bp_id' },
};

type Spelling = (typeof SPELLINGS)['ours'];

function readMount(parent: unknown, face: unknown, earlier: Tree): Mount {
  const host = Number.isInteger(parent) ? earlier[parent as number] : undefined;
  if (!host) throw new Invalid(`its parent must be an earlier block, not ${show(parent)}`);
  if (Number.isInteger(face) && host.type.faces[face as number])
    return { parent: parent as number, face: face as number };
  throw new Invalid(`block ${parent} (${host.type.name}) has no face ${show(face)}`);
}

function readBlock(entry: unknown, keys: Spelling, earlier: Tree): Block {
  if (!isRecord(entry)) throw new Invalid(`it must be an object, not ${show(entry)}`);
  const type = blockType(entry[keys.type]);
  if (!type) throw new Invalid(`there is no block type ${show(entry[keys.type])}`);
  const ends = (type.size ? [''] : ['_a', '_b']).map(
    (end) => [`parent${end}`, keys.face + end] as const,
  );
  const wanted = [keys.type, keys.index, ...ends.flat()];
  if (Object.keys(entry).length !== wanted.length || !wanted.every((key) => key in entry))
    throw new Invalid(`a ${type.name} must have exactly the keys ${wanted.join(', ')}`);
  if (entry[keys.index] !== earlier.length)
    throw new Invalid(
      `its ${keys.index} must be ${earlier.length}, not ${show(entry[keys.index])}`,
    );
  if ((type === ROOT) !== (earlier.length === 0))
    throw new Invalid('the first block, and no other, must be the Starting Block');
  if (type === ROOT) {
    if (ends.flat().every((key) => entry[key] === null || entry[key] === -1))
      return { type, mounts: [] };
    throw new Invalid('the Starting Block has no parent and no face: give null or -1');
  }

  const mounts = ends.map(([parent, face]) => readMount(entry[parent], entry[face], earlier));
  const [{ parent, face }] = mounts as [Mount];
  const rival = earlier.findIndex(
    (other) =>
      other.type.size && other.mounts[0]?.parent === parent && other.mounts[0].face === face,
  );
  if (type.size && rival >= 0)
    throw new Invalid(`face ${face} of block ${parent} already holds block ${rival}`);
  return { type, mounts };
}

export function readTree(value: unknown): Tree {
  if (!Array.isArray(value) || value.length === 0)
    throw new Invalid('The machine must be a list of blocks.');
  if (value.length > MAX_BLOCKS)
    throw new Invalid(`The machine has ${value.length} blocks, and may have ${MAX_BLOCKS}.`);
  const keys = isRecord(value[0]) && 'order_id' in value[0] ? SPELLINGS.reference : SPELLINGS.ours;
  const tree: Block[] = [];
  try {
    for (const entry of value) tree.push(readBlock(entry, keys, tree));
  } catch (error) {
    throw error instanceof Invalid ? new Invalid(`Block ${tree.length}: ${error.message}.`) : error;
  }
  return tree;
}

/** What the reply's first `json` fence holds, if it has one. */
export const fencedIn = (reply: string): string | undefined =>
  reply.split(/```json/i, 2)[1]?.split('```', 1)[0];

/** The tree in that fence, or else the whole reply. */
export function treeInReply(reply: string): Tree {
  if (reply.length > MAX_CHARACTERS)
    throw new Invalid(`The reply is longer than ${MAX_CHARACTERS} characters.`);
  let value: unknown;
  try {
    value = JSON.parse((fencedIn(reply) ?? reply).trim());
  } catch (error) {
    throw new Invalid(`The machine is not JSON: ${messageOf(error)}.`);
  }
  return readTree(value);
}

/** In our own spelling. */
export function spellTree(tree: Tree): object[] {
  return tree.map(({ type: { name: type }, mounts: [a, b] }, id) =>
    a && b
      ? { type, id, parent_a: a.parent, face_id_a: a.face, parent_b: b.parent, face_id_b: b.face }
      : { type, id, parent: a?.parent ?? null, face_id: a?.face ?? null },
  );
}
