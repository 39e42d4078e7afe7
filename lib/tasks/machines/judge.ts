/** From a reply to a score: valid × performance. */

import { blaming, InputError, show } from '../../types/errors';
import { BOULDER } from './blocks';
import { type Facing, minus, type Vector } from './geometry';
import { type JudgeOptions, type MachineOptions, machineOptions } from './options';
import { checkSpace, type Machine, place } from './placement';
import { type BlockState, type Frame, simulate } from './simulate';
import { Invalid, type Tree, treeInReply } from './tree';

const LEAST_HEIGHT = 3;
/** A boulder whose centre is lower than this lies on the ground. */
const LANDED_HEIGHT = 1.5;

interface Performance {
  score: number;
  reason: string;
  /** In metres: the car's or the boulder's. */
  distance?: number;
  height?: number;
}

export interface Judgement extends Performance {
  valid: boolean;
  /** The tree could be read, whether or not its blocks fit. */
  fileValid: boolean;
  /** Each block's, from the root's centre. Null for a Spring or a Brace, and empty unless `fileValid`. */
  centers: (Vector | null)[];
  facings: (Facing | null)[];
  /** The blocks that bore more than they can. */
  overloaded: number[];
}

const track = (frames: readonly Frame[], solid: number): Vector[] =>
  frames.map(({ blocks }) => (blocks[solid] as BlockState).position);
const advance = (path: readonly Vector[]): number =>
  Math.max(...path.map((at) => minus(at, path[0] as Vector)[2]));
const across = ([x, , z]: Vector): number => Math.hypot(x, z);
const metres = (length: number): string => `${length.toFixed(1)} m`;

function drive(frames: readonly Frame[]): Performance {
  const distance = advance(track(frames, 0));
  return { score: distance, distance, reason: `It drove ${metres(distance)}.` };
}

function throwing(
  { solids }: Machine,
  frames: readonly Frame[],
  { formula }: MachineOptions,
): Performance {
  const path = track(
    frames,
    solids.findIndex(({ type }) => type === BOULDER),
  );
  const [start] = path as [Vector];
  const heights = path.map(([, y]) => y);
  const height = Math.max(...heights);
  const landing = heights.findIndex(
    (y, index) => index > heights.indexOf(height) && y < LANDED_HEIGHT,
  );
  const flight = landing < 0 ? path : path.slice(0, landing + 1);
  const distance =
    formula === 'paper' ? advance(path) : Math.max(...flight.map((at) => across(minus(at, start))));
  const said = (score: number, more = ''): Performance => ({
    score,
    distance,
    height,
    reason: `The boulder reached a height of ${metres(height)} and a distance of ${metres(distance)}${more}.`,
  });
  if (height <= LEAST_HEIGHT) return said(0, `, and must pass a height of ${LEAST_HEIGHT} m`);
  if (formula === 'paper') return said(height * distance);
  const fromRoot = across(
    minus(flight.at(-1) as Vector, track(frames, 0)[flight.length - 1] as Vector),
  );
  return fromRoot < distance / 4
    ? said(0, ', but was carried')
    : said(distance * (1 + height - start[1]));
}

function checkParts(tree: Tree, { task, blocks }: MachineOptions): void {
  const forbidden = tree.findIndex(
    ({ type }, index) => index > 0 && blocks && !blocks.includes(type),
  );
  if (forbidden >= 0)
    throw new Invalid(`Block ${forbidden}: a ${tree[forbidden]?.type.name} is not allowed here.`);
  const boulders = tree.filter(({ type }) => type === BOULDER).length;
  if (task === 'catapult' && boulders !== 1)
    throw new Invalid(`A catapult needs exactly one Boulder, not ${boulders}.`);
}

/** Any text at all gets a judgement. Only a simulation that fails throws. */
export async function judgeReply(reply: string, options: MachineOptions): Promise<Judgement> {
  const judgement: Judgement = {
    valid: false,
    fileValid: false,
    score: 0,
    reason: '',
    centers: [],
    facings: [],
    overloaded: [],
  };
  let machine: Machine;
  try {
    const tree = treeInReply(reply);
    checkParts(tree, options);
    machine = place(tree);
    const solids = tree.map((_, index) => machine.solids.find((solid) => solid.index === index));
    judgement.fileValid = true;
    judgement.centers = solids.map((solid) => solid?.center ?? null);
    judgement.facings = solids.map((solid) => solid?.facing ?? null);
    checkSpace(machine);
  } catch (error) {
    if (error instanceof Invalid) return { ...judgement, reason: error.message };
    throw error;
  }
  const frames = await simulate(machine, options);
  const overloaded = machine.solids.filter((_, at) => frames.at(-1)?.blocks[at]?.integrity === 0);
  return {
    ...judgement,
    ...(options.task === 'car' ? drive(frames) : throwing(machine, frames, options)),
    valid: true,
    overloaded: overloaded.map(({ index }) => index),
  };
}

/** Checks, simulates and scores a list of blocks, or a reply that holds one. An invalid machine scores 0, with its reason. */
export async function judgeMachine(
  machine: string | readonly object[],
  options: JudgeOptions,
): Promise<Judgement> {
  const checked = machineOptions(options, 'judgeMachine');
  if (typeof machine === 'string') return judgeReply(machine, checked);
  if (!Array.isArray(machine))
    throw new InputError(`judgeMachine takes a list of blocks or a text, not ${show(machine)}.`);
  const json = await blaming('judgeMachine: the blocks are not JSON', () =>
    JSON.stringify(machine),
  );
  return judgeReply(json, checked);
}
