/** Random designs, good and bad, each with a few words on how it is meant to work. */

import { type BlockType, blockType, ROOT, SIDES } from './blocks';
import { type Facing, facingOf, toWorld } from './geometry';
import type { MachineTask } from './options';
import { place } from './placement';
import { type Block, Invalid } from './tree';

/** Gives a whole number below `count`. */
export type Dice = (count: number) => number;

export class Design {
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
    return this.tree.push({ type: blockType(name) as BlockType, mounts: [{ parent, face }] }) - 1;
  }
}

const BEAMS = ['Wooden Block', 'Log', 'Wooden Rod', 'Small Wooden Block'];
const WHEEL = 'Powered Wheel';
const AXLES: Record<string, Facing[]> = {
  'two wheels': ['x-', 'x+'],
  'a left wheel': ['x-'],
  'a right wheel': ['x+'],
  'no wheel': [],
};

function car(design: Design): void {
  const [front, back] = [design.pick(...BEAMS), design.pick(...BEAMS)];
  const ends = { front: design.add(front, 0, 'z+'), back: design.add(back, 0, 'z-') };
  design.thoughts.push(`The body is a ${front} in front and a ${back} behind.`);
  for (const [end, beam] of Object.entries(ends)) {
    const axle = design.pick('two wheels', 'two wheels', ...Object.keys(AXLES));
    const isStacked = axle === 'two wheels' && design.pick(true, false, false, false);
    for (const side of AXLES[axle] ?? []) {
      const wheel = design.add(WHEEL, beam, side);
      if (isStacked) design.add(WHEEL, wheel, side);
    }
    design.thoughts.push(
      `The ${end} gets ${axle}${isStacked ? ', each with a second on it to turn faster' : ''}.`,
    );
  }
  const load = design.pick<'front' | 'back' | 'middle' | undefined>(
    undefined,
    undefined,
    'front',
    'back',
    'middle',
  );
  if (load) design.add('Ballast', load === 'middle' ? 0 : ends[load], 'y+');
  design.thoughts.push(load ? `Ballast presses on the ${load}.` : 'No ballast.');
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

export const DESIGNERS: Record<MachineTask, (design: Design) => void> = { car, catapult };
