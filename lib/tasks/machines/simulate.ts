import { perAxis, type Vector } from './geometry';
import { bodyName, buildScene, TIME_STEP } from './mjcf';
import type { MachineOptions } from './options';
import type { Machine } from './placement';

export const SECONDS = 5;
/** Scores are read from frames this far apart. */
const FRAME_SECONDS = 0.2;
/** No sound simulation comes near this, in metres a second. */
const ABSURD_SPEED = 500;
/** What a block's mount bears, in newtons, averaged over a frame: one impact is far more. */
const BEARABLE_LOAD = 3000;
const STEPS_BETWEEN_LOADS = 4;

/** The numbers have blown up, as they may for a machine that shakes itself hard. */
export class Unstable extends Error {}

export interface BlockState {
  position: Vector;
  /** A quaternion (w, x, y, z): the turn since the machine was built. */
  orientation: number[];
  velocity: Vector;
  /** Falls from 1 with the greatest load so far. At 0 the block is overloaded. */
  integrity: number;
}

export interface Frame {
  time: number;
  /** In the order of the machine's `solids`. */
  blocks: BlockState[];
}

const load = async () => (await import('@mujoco/mujoco')).default({ print() {}, printErr() {} });

let loading: ReturnType<typeof load> | undefined;

const vectorAt = (numbers: Float64Array, first: number): Vector =>
  perAxis((i) => numbers[first + i] as number);

/** Throws if the physics breaks down. With `breakage`, the log ends at the first overload. */
export async function simulate(
  machine: Machine,
  options: MachineOptions,
  frameSeconds = FRAME_SECONDS,
): Promise<Frame[]> {
  loading ??= load();
  const mujoco = await loading;
  const { xml, idle, powered } = buildScene(machine, options);
  using model = mujoco.MjModel.from_xml_string(xml);
  using data = new mujoco.MjData(model);
  const blocks = machine.solids.map((solid) => ({
    body: mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_BODY.value, bodyName(solid)),
    bearable: BEARABLE_LOAD * options.might * (solid.type.strength ?? 1),
    load: 0,
    integrity: 1,
  }));

  const weigh = (): void => {
    mujoco.mj_rnePostConstraint(model, data);
    const forces = data.cfrc_int;
    for (const block of blocks) {
      const force = Math.hypot(...vectorAt(forces, 6 * block.body + 3));
      block.load += ((force - block.load) * STEPS_BETWEEN_LOADS * TIME_STEP) / FRAME_SECONDS;
      block.integrity = Math.min(block.integrity, Math.max(0, 1 - block.load / block.bearable));
    }
  };
  const frameAt = (time: number): Frame => {
    const { xpos, xquat, cvel, subtree_com: centers } = data;
    const roots = model.body_rootid;
    const states = blocks.map(({ body, integrity }): BlockState => {
      const position = vectorAt(xpos, 3 * body);
      // MuJoCo gives a body's motion at the centre of mass of its whole tree.
      const [spin, drift, center] = [
        vectorAt(cvel, 6 * body),
        vectorAt(cvel, 6 * body + 3),
        vectorAt(centers, 3 * roots[body]),
      ];
      const velocity = perAxis((i) => {
        const [j, k] = [((i + 1) % 3) as 0, ((i + 2) % 3) as 0];
        return drift[i] + spin[j] * (position[k] - center[k]) - spin[k] * (position[j] - center[j]);
      });
      if (!(Math.hypot(...velocity) < ABSURD_SPEED))
        throw new Unstable(`The simulation broke down after ${time.toFixed(1)} s.`);
      return {
        position,
        orientation: [...xquat.subarray(4 * body, 4 * body + 4)],
        velocity,
        integrity,
      };
    });
    return { time, blocks: states };
  };

  const steps = (seconds: number): number => Math.round(seconds / TIME_STEP);
  const frames: Frame[] = [];
  data.ctrl.set(idle);
  for (let step = 0; step <= steps(SECONDS); step++) {
    if (step === steps(options.powerAt)) data.ctrl.set(powered);
    // A step leaves behind the positions and forces from which it started.
    mujoco.mj_step(model, data);
    if (step % STEPS_BETWEEN_LOADS === 0) weigh();
    if (step % steps(frameSeconds) !== 0) continue;
    frames.push(frameAt(step * TIME_STEP));
    if (options.breakage && blocks.some(({ integrity }) => integrity === 0)) break;
  }
  return frames;
}
