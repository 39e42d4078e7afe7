/** Random designs, good and bad, each with a few words on how it is meant to work. */

import { deriveSeed } from '../../policy/seeds';
import { type BlockType, blockType, ROOT, SIDES } from './blocks';
import { type Facing, facingOf, toWorld } from './geometry';
import type { MachineTask } from './options';
import { place } from './placement';
import { type Block, Invalid, type Mount, spellTree } from './tree';

/** Gives a whole number below `count`. */
export type Dice = (count: number) => number;

export function diceFor(...keys: (string | number)[]): Dice {
  let throws = 0;
  return (count) => deriveSeed(...keys, throws++) % count;
}

class Design {
  readonly tree: Block[] = [{ type: ROOT, mounts: [] }];
  readonly thoughts: string[] = [];

  constructor(private readonly dice: Dice) {}

  pick<Choice>(...choices: Choice[]): Choice {
    return choices[this.dice(choices.length)] as Choice;
  }

  /** On the outermost face of `parent` that points this way. Gives the new block's index. */
  add(name: string, parent: number, facing: Facing): number {
    const host = place(this.tree).solids.find(({ index }) => index === parent);
    const face =
      host?.type.faces.findLastIndex(
        ({ side }) => facingOf(toWorld(host.facing, SIDES[side])) === facing,
      ) ?? -1;
    if (face < 0) throw new Invalid(`Block ${parent} has no face towards ${facing}.`);
    return this.mount(name, { parent, face });
  }

  mount(name: string, at: Mount): number {
    return this.tree.push({ type: blockType(name) as BlockType, mounts: [at] }) - 1;
  }
}

const BEAMS = ['Wooden Block', 'Log', 'Wooden Rod'];

/**
 * Faces 2 and 4 are on opposite sides of every beam, and wheels come in this order. So a small model
 * can write a valid car from its last line alone, which it learns in minutes.
 */
const WHEELS = {
  'front left': { parent: 1, face: 2 },
  'front right': { parent: 1, face: 4 },
  'back right': { parent: 2, face: 2 },
  'back left': { parent: 2, face: 4 },
};
const LOADS = {
  top: { parent: 0, face: 4 },
  nose: { parent: 1, face: 0 },
  tail: { parent: 2, face: 0 },
};

function car(design: Design): void {
  const [front, back] = [design.pick(...BEAMS), design.pick(...BEAMS)];
  design.add(front, 0, 'z+');
  design.add(back, 0, 'z-');
  const wheels = Object.entries(WHEELS).filter(() => design.pick(true, true, false));
  for (const [, mount] of wheels) design.mount('Powered Wheel', mount);
  const load = design.pick(undefined, ...Object.entries(LOADS));
  if (load) design.mount('Ballast', load[1]);
  design.thoughts.push(
    `A ${front} in front and a ${back} behind make the body.`,
    `Wheels drive it at ${wheels.map(([corner]) => corner).join(', ')}.`,
    load ? `Ballast weighs on the ${load[0]}.` : 'No ballast.',
  );
}

function catapult(design: Design): void {
  const [beam, hasFeet, weighted] = [
    design.pick(...BEAMS),
    design.pick(true, true, false),
    design.pick<Facing[]>([], ['z+'], ['z-'], ['z+', 'z-']),
  ];
  for (const way of ['z+', 'z-'] as const) {
    const end = design.add(beam, 0, way);
    if (weighted.includes(way)) design.add('Ballast', end, way);
  }
  for (const way of hasFeet ? (['x-', 'x+'] as const) : []) design.add(beam, 0, way);
  design.thoughts.push(
    `The base is a ${hasFeet ? 'cross' : 'line'} of ${beam}s, with ballast on ${['no end', 'one end', 'both ends'][weighted.length]}.`,
  );
  const [mast, arm] = [design.pick(...BEAMS), design.pick(...BEAMS)];
  const motor = design.add('Rotating Block', design.add(mast, 0, 'y+'), 'x+');
  design.add('Boulder', design.add('Container', design.add(arm, motor, 'z-'), 'y+'), 'y+');
  design.thoughts.push(
    `A ${mast} lifts the motor, which swings a ${arm} up from behind. The boulder rides in a cup at its tip.`,
  );
}

const DESIGNERS: Record<MachineTask, (design: Design) => void> = { car, catapult };

export interface Draft {
  cot: string;
  machine: object[];
}

export function randomDraft(task: MachineTask, dice: Dice): Draft {
  const design = new Design(dice);
  DESIGNERS[task](design);
  return { cot: design.thoughts.join(' '), machine: spellTree(design.tree) };
}
