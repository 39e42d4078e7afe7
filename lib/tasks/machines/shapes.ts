/** What collides and what is drawn: a few simple shapes for each block, and the arena's walls. */

import { minus, perAxis, plus, sizeInWorld, toWorld, type Vector } from './geometry';
import type { Solid } from './placement';

/** In the world's axes as the machine is built. A disc's axis is its shortest. */
export interface Shape {
  kind: 'box' | 'disc' | 'ball';
  /** From the block's centre. */
  offset: Vector;
  halfSize: Vector;
}

/** So that neighbours which only touch do not rub. */
const INSET = 0.02;

type Part = [kind: Shape['kind'], center: Vector, size: Vector];

/** A stem, a floor and four rails. As one mesh it would collide as its hull. */
const CUP: Part[] = [
  ['box', [0, 0, 0.4], [1, 1, 0.8]],
  ['box', [0, 0, 0.9], [2.4, 2.4, 0.2]],
  ...[-1.1, 1.1].flatMap((edge): Part[] => [
    ['box', [edge, 0, 1.5], [0.2, 2.4, 1]],
    ['box', [0, edge, 1.5], [2.4, 0.2, 1]],
  ]),
];

export function shapesOf({ type, facing, origin, center, size }: Solid): Shape[] {
  const inset = (whole: Vector): Vector => perAxis((i) => whole[i] / 2 - INSET);
  const placed = ([kind, at, whole]: Part): Shape => ({
    kind,
    offset: minus(plus(origin, toWorld(facing, at)), center),
    halfSize: inset(sizeInWorld(facing, whole)),
  });
  if (type.shape === 'cup') return CUP.map(placed);
  if (type.shape === 'caster') {
    const [width, , length] = type.size as Vector;
    const across = Math.min(width, 0.8);
    return [placed(['ball', [0, 0, length - across / 2], [across, across, across]])];
  }
  const kind = type.shape === 'wheel' ? 'disc' : (type.shape ?? 'box');
  return [{ kind, offset: [0, 0, 0], halfSize: inset(size) }];
}

const wall = (offset: Vector, halfSize: Vector): Shape => ({ kind: 'box', offset, halfSize });

/** The car's lane is open ahead. The catapult's fence stops a machine from carrying its boulder away. */
export const WALLS: Record<'car' | 'catapult', Shape[]> = {
  car: [
    wall([-12.5, 2, 134], [0.5, 2, 150]),
    wall([12.5, 2, 134], [0.5, 2, 150]),
    wall([0, 2, -16.5], [13, 2, 0.5]),
  ],
  catapult: [-10.5, 10.5].flatMap((at) => [
    wall([at, 1, 0], [0.5, 1, 11]),
    wall([0, 1, at], [11, 1, 0.5]),
  ]),
};
