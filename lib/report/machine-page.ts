/** Shows a machine moving, on a page of its own or in the report. */

import type { Replay } from '../runs/exhibits';
import { BOULDER, ROOT } from '../tasks/machines/blocks';
import { AXES, minus, perAxis, type Vector } from '../tasks/machines/geometry';
import type { Judgement } from '../tasks/machines/judge';
import type { MachineOptions } from '../tasks/machines/options';
import { boundsOf, type Machine, place, type Solid } from '../tasks/machines/placement';
import { type Shape, shapesOf, WALLS } from '../tasks/machines/shapes';
import { simulate } from '../tasks/machines/simulate';
import { treeInReply } from '../tasks/machines/tree';
import { type Html, html, pageOf } from './html';
import { playReplays } from './replay';
import { BASE_STYLE } from './style';

const FRAME_SECONDS = 0.04;
const SIDES_OF_A_CIRCLE = 12;

/** Rings of points about the shape's shortest axis, from one end to the other, in half sizes. */
function ringsOf(kind: Shape['kind']): Vector[][] {
  const sides = kind === 'box' ? 4 : SIDES_OF_A_CIRCLE;
  const levels = kind === 'ball' ? [-0.97, -0.7, -0.26, 0.26, 0.7, 0.97] : [-1, 1];
  return levels.map((level) => {
    const radius = { box: Math.SQRT2, disc: 1, ball: Math.sqrt(1 - level ** 2) }[kind];
    const angles = Array.from({ length: sides }, (_, side) => (2 * Math.PI * (side + 0.5)) / sides);
    return angles.map(
      (angle): Vector => [level, radius * Math.cos(angle), radius * Math.sin(angle)],
    );
  });
}

function facesOf({ kind, offset, halfSize }: Shape): Vector[][] {
  const shortest = halfSize.indexOf(Math.min(...halfSize));
  const rings = ringsOf(kind).map((ring) =>
    ring.map((point) =>
      perAxis((i) => offset[i] + halfSize[i] * point[AXES[(i + 3 - shortest) % 3] ?? 0]),
    ),
  );
  const bands = rings.slice(1).flatMap((ring, level) =>
    ring.map((_, side) => {
      const [below, next] = [rings[level] as Vector[], (side + 1) % ring.length];
      return [below[side], below[next], ring[next], ring[side]] as Vector[];
    }),
  );
  return [rings[0] as Vector[], ...bands, rings.at(-1) as Vector[]];
}

const hueOf = ({ type }: Solid): number =>
  type === ROOT ? 0 : type === BOULDER ? 270 : type.joint ? 205 : 35;

/** A machine that is not valid is shown as it was built. */
async function posesOf(
  machine: Machine,
  valid: boolean,
  options: MachineOptions,
  frameSeconds: number,
): Promise<number[][][]> {
  if (!valid)
    return [
      machine.solids.map(({ center }) => [
        ...minus(center, [0, boundsOf(machine).low[1], 0]),
        1,
        0,
        0,
        0,
      ]),
    ];
  const frames = await simulate(machine, options, frameSeconds);
  return frames.map(({ blocks }) =>
    blocks.map(({ position, orientation }) => [...position, ...orientation]),
  );
}

/** `reply` must hold a tree that can be read. */
export async function replayOf(
  reply: string,
  valid: boolean,
  options: MachineOptions,
  frameSeconds: number,
): Promise<Replay> {
  const machine = place(treeInReply(reply));
  const { solids, links } = machine;
  const replay = {
    frameSeconds,
    bodies: solids.map((solid) => ({ hue: hueOf(solid), faces: shapesOf(solid).flatMap(facesOf) })),
    frames: await posesOf(machine, valid, options, frameSeconds),
    links: links.map(({ ends }) =>
      ends.map(({ solid, point }) => [solids.indexOf(solid), minus(point, solid.center)]),
    ),
    walls: options.walls ? WALLS[options.task].flatMap(facesOf) : [],
    followed: Math.max(
      0,
      solids.findIndex(({ type }) => type === BOULDER),
    ),
  } satisfies Record<keyof Replay, unknown>;
  return JSON.parse(JSON.stringify(replay), (_, value) =>
    typeof value === 'number' ? Number(value.toFixed(3)) : value,
  );
}

export function replayView(replay: Replay): Html {
  return html`<figure class="replay" data-replay="${JSON.stringify(replay)}">
<svg viewBox="-400 -250 800 500" role="img" aria-label="The machine, on a grid of 5 m"></svg><form>
<button name="button" type="button">Pause</button>
<input name="time" type="range" value="0" aria-label="Time"><output name="clock"></output>
<label>Turn <input name="turn" type="range" min="-3.14" max="3.14" step="0.01" value="1"></label>
</form></figure>`;
}

export async function machinePage(
  title: string,
  reply: string,
  { valid, score, reason }: Judgement,
  options: MachineOptions,
): Promise<string> {
  const body = html`<h1>${title}</h1>
<p>As a ${options.task} it scores ${score.toFixed(1)}. ${reason} The grid is 5 m.</p>
${replayView(await replayOf(reply, valid, options, FRAME_SECONDS))}`;
  return pageOf({
    title,
    style: `${BASE_STYLE} body { max-width: 60rem }`,
    body,
    scripts: [playReplays],
  });
}
