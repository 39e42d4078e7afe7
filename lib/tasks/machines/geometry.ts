/** Metres, with x to the right, y up and z forward. */

export type Vector = readonly [x: number, y: number, z: number];

export const AXES = [0, 1, 2] as const;

export const perAxis = (at: (axis: 0 | 1 | 2) => number): Vector => [at(0), at(1), at(2)];
export const plus = (a: Vector, b: Vector): Vector => perAxis((i) => a[i] + b[i]);
export const minus = (a: Vector, b: Vector): Vector => perAxis((i) => a[i] - b[i]);
export const coincide = (a: Vector, b: Vector): boolean => Math.hypot(...minus(a, b)) < 1e-6;

export const UNIT = {
  'x+': [1, 0, 0],
  'x-': [-1, 0, 0],
  'y+': [0, 1, 0],
  'y-': [0, -1, 0],
  'z+': [0, 0, 1],
  'z-': [0, 0, -1],
} as const satisfies Record<string, Vector>;

export type Facing = keyof typeof UNIT;

/** A block's own axes follow from its facing alone. It inherits no roll from its parent. */
const RIGHT_AND_UP: Record<Facing, [Facing, Facing]> = {
  'z+': ['x+', 'y+'],
  'z-': ['x-', 'y+'],
  'x+': ['z-', 'y+'],
  'x-': ['z+', 'y+'],
  'y+': ['x+', 'z-'],
  'y-': ['x+', 'z+'],
};

/** From a block's own axes to the world's. */
export function toWorld(facing: Facing, [right, up, front]: Vector): Vector {
  const [rightward, upward] = RIGHT_AND_UP[facing];
  return perAxis(
    (i) => right * UNIT[rightward][i] + up * UNIT[upward][i] + front * UNIT[facing][i],
  );
}

export const sizeInWorld = (facing: Facing, size: Vector): Vector =>
  perAxis((i) => Math.abs(toWorld(facing, size)[i]));

export const facingOf = (direction: Vector): Facing =>
  (Object.keys(UNIT) as Facing[]).find((facing) => coincide(UNIT[facing], direction)) as Facing;
