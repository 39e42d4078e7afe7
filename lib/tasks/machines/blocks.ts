/**
 * The 27 kinds of block. Numbers, sizes, masses and faces are from BesiegeField
 * (github.com/Godheritage/BesiegeField; MIT, Copyright (c) 2025 Zhang Wenqian). Torques, stiffnesses
 * and frictions are estimates of ours, for a gravity of 9.81.
 */

import type { Vector } from './geometry';

export const SIDES = {
  front: [0, 0, 1],
  back: [0, 0, -1],
  left: [-1, 0, 0],
  right: [1, 0, 0],
  up: [0, 1, 0],
  down: [0, -1, 0],
} as const satisfies Record<string, Vector>;

export type Side = keyof typeof SIDES;

/** Vectors are in the block's own axes, from the point at which it is attached. */
export interface Face {
  position: Vector;
  side: Side;
}

/** How a block moves on its parent. `limit` is in degrees either way. */
export type Joint =
  | { kind: 'free' }
  | { kind: 'hinge'; axis: Side; limit?: number; drive?: 'spin' | 'hold'; torque?: number }
  | { kind: 'ball'; limit?: number }
  | { kind: 'slide'; stiffness: number; damping: number; travel: [number, number] };

export interface BlockType {
  number: number;
  name: string;
  aliases: readonly string[];
  /** For the prompt. */
  use: string;
  mass: number;
  /** Absent for the two-ended blocks, which take no room. */
  size?: Vector;
  faces: readonly Face[];
  joint?: Joint;
  shape?: 'wheel' | 'ball' | 'caster' | 'cup';
  friction?: number;
  /** The share of the usual load that it bears. */
  strength?: number;
}

const end = (length: number): Face[] => [{ position: [0, 0, length], side: 'front' }];

function around(depths: number[], radius = 0.5): Face[] {
  return (['left', 'right', 'up', 'down'] as const).flatMap((side) =>
    depths.map(
      (z): Face => ({ position: [radius * SIDES[side][0], radius * SIDES[side][1], z], side }),
    ),
  );
}

type Body = Pick<BlockType, 'size' | 'faces' | 'shape' | 'friction'>;

const beam = (length: number): Body => ({
  size: [1, 1, length],
  faces: [...end(length), ...around(Array.from({ length }, (_, index) => index + 0.5))],
});
const CUBE = beam(1);
const LINK: Body = { size: [1, 1, 1], faces: end(1) };
const WHEEL: Body = { size: [2, 2, 0.5], faces: end(0.5), shape: 'wheel' };
const LARGE_WHEEL: Body = {
  size: [3, 3, 1],
  faces: [
    ...end(1),
    ...around([1], 1.5).map((face): Face => ({ ...face, side: 'front' })),
    ...around([0.5], 1.5),
  ],
  shape: 'wheel',
};
const CASTER: Body = { faces: [], shape: 'caster', friction: 0.02 };
const PAD: Body = { size: [0.8, 0.8, 0.2], faces: [] };
const SWIVEL = { kind: 'hinge', axis: 'front' } as const;
const motor = (torque: number): Joint => ({ ...SWIVEL, drive: 'spin', torque });
const SERVO = { drive: 'hold', torque: 100 } as const;

function block(
  number: number,
  names: string,
  mass: number,
  use: string,
  rest: Partial<BlockType>,
): BlockType {
  const [name, ...aliases] = names.split('|') as [string, ...string[]];
  return { number, name, aliases, mass, use, faces: [], ...rest };
}

export const ROOT = block(0, 'Starting Block', 0.25, 'the root, centred on the origin', {
  size: [1, 1, 1],
  faces: [...end(0.5), { position: [0, 0, -0.5], side: 'back' }, ...around([0])],
  joint: { kind: 'free' },
});
export const BOULDER = block(36, 'Boulder', 5, 'the projectile, never fastened', {
  size: [1.9, 1.9, 1.9],
  shape: 'ball',
  joint: { kind: 'free' },
});
export const CONTAINER = block(
  30,
  'Container|Holder',
  0.5,
  'a cup that holds a Boulder when it faces up',
  {
    size: [2.4, 3, 2.8],
    faces: end(1),
    shape: 'cup',
  },
);
export const SPRING = block(9, 'Spring|Rubber Band', 0.4, 'pulls two faces together', {});
export const BRACE = block(7, 'Brace|Reinforcing Bar', 0.5, 'holds two faces rigidly', {});
export const GRABBER = block(
  27,
  'Grabber|Gripper',
  0.5,
  'holds whatever touches its vacant face',
  LINK,
);
export const ELASTIC_PAD = block(87, 'Elastic Pad', 0.3, 'bounces', PAD);

export const BLOCK_TYPES: readonly BlockType[] = [
  ROOT,
  block(15, 'Small Wooden Block', 0.3, 'a cube', CUBE),
  block(1, 'Wooden Block', 0.5, 'a beam', beam(2)),
  block(41, 'Wooden Rod|Wooden Pole', 0.5, 'a fragile beam', { ...beam(2), strength: 0.25 }),
  block(63, 'Log', 1, 'a long beam', beam(3)),
  block(35, 'Ballast', 3, 'a weight', CUBE),
  block(2, 'Powered Wheel', 1, 'drives forward when it faces left or right', {
    ...WHEEL,
    joint: motor(30),
  }),
  block(40, 'Unpowered Wheel', 1, 'rolls freely', { ...WHEEL, joint: SWIVEL }),
  block(46, 'Large Powered Wheel|Powered Large Wheel', 1, 'a larger driven wheel', {
    ...LARGE_WHEEL,
    joint: motor(45),
  }),
  block(60, 'Large Unpowered Wheel|Unpowered Large Wheel', 1, 'a larger free wheel', {
    ...LARGE_WHEEL,
    joint: SWIVEL,
  }),
  block(50, 'Small Wheel', 0.5, 'a caster', { ...CASTER, size: [0.5, 1, 1.5] }),
  block(86, 'Roller Wheel|Skateboard Wheel', 0.5, 'a short caster', { ...CASTER, size: [1, 1, 1] }),
  block(22, 'Rotating Block|Spinning Block', 1, 'a strong motor that spins about its facing', {
    ...CUBE,
    joint: motor(400),
  }),
  block(28, 'Steering Hinge', 1, 'a servo that holds its child straight', {
    ...LINK,
    joint: { kind: 'hinge', axis: 'up', limit: 90, ...SERVO },
  }),
  block(13, 'Steering Block', 1, 'a servo that resists twisting', {
    ...CUBE,
    joint: { ...SWIVEL, ...SERVO },
  }),
  block(19, 'Universal Joint|Swivel Joint', 0.5, 'turns freely about its facing', {
    ...CUBE,
    joint: SWIVEL,
  }),
  block(5, 'Hinge', 0.5, 'tips up and down freely', {
    ...CUBE,
    joint: { kind: 'hinge', axis: 'right', limit: 90 },
  }),
  block(44, 'Ball Joint', 0.5, 'swings any way by a quarter turn', {
    ...CUBE,
    joint: { kind: 'ball', limit: 90 },
  }),
  block(76, 'Axle Connector|Axle Linkage', 0.3, 'swings any way', {
    ...LINK,
    joint: { kind: 'ball' },
  }),
  block(16, 'Suspension', 0.5, 'a sprung strut', {
    size: [1, 1, 2],
    faces: [...end(2), ...around([1.5])],
    joint: { kind: 'slide', stiffness: 300, damping: 10, travel: [-0.8, 0.3] },
  }),
  GRABBER,
  block(49, 'Grip Pad|Non-slip Pad', 0.3, 'grips', { ...PAD, friction: 2 }),
  ELASTIC_PAD,
  CONTAINER,
  BOULDER,
  SPRING,
  BRACE,
];

const BY_KEY = new Map(
  BLOCK_TYPES.flatMap((type) =>
    [type.number, type.name, ...type.aliases].map(
      (key) => [String(key).toLowerCase(), type] as const,
    ),
  ),
);

/** By number or by name, in any letter case. */
export const blockType = (key: unknown): BlockType | undefined =>
  typeof key === 'string' || typeof key === 'number'
    ? BY_KEY.get(String(key).toLowerCase())
    : undefined;
