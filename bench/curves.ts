/** Draws learning curves as an SVG file, for the manual. */

import fs from 'node:fs';
import { mean } from '../lib/algorithms/maths/statistics';

export type Curve = [step: number, value: number][];

const PLOT = { left: 50, top: 15, width: 420, height: 220 };
const [WIDTH, HEIGHT] = [680, 280];
/** Okabe and Ito's, which colour-blind readers can tell apart. */
const COLOURS = ['#0072b2', '#d55e00', '#009e73', '#cc79a7', '#e69f00', '#56b4e9'];
const TICKS = [0, 0.25, 0.5, 0.75, 1];
const SUCCESS = { title: 'Greedy success', top: 1, label: (at: number): string => `${100 * at}%` };

/** Of curves that have the same steps. */
export const meanCurve = (curves: readonly Curve[]): Curve =>
  (curves[0] ?? []).map(([step], at) => [step, mean(curves.map((curve) => curve[at]?.[1] ?? NaN))]);

/** The names are the benchmarks' own, and hold no markup. */
export function writeCurves(
  file: string,
  xTitle: string,
  curves: Record<string, Curve>,
  { title, top, label } = SUCCESS,
): void {
  const last = Math.max(...Object.values(curves).flatMap((curve) => curve.map(([at]) => at)));
  const x = (at: number): number => Math.round(PLOT.left + (PLOT.width * at) / last);
  const y = (share: number): number => Math.round(PLOT.top + PLOT.height * (1 - share));
  const text = (left: number, top: number, words: string | number, style: string): string =>
    `<text x="${left}" y="${top}" ${style}>${words}</text>`;
  const axes = TICKS.flatMap((share) => [
    `<path d="M${x(0)} ${y(share)}H${x(last)}" stroke="#ddd"/>`,
    text(x(0) - 6, y(share) + 4, label(share * top), 'text-anchor="end"'),
    text(x(share * last), y(0) + 16, Math.round(share * last), 'text-anchor="middle"'),
  ]);
  const lines = Object.entries(curves).flatMap(([name, curve], index) => {
    const colour = COLOURS[index % COLOURS.length];
    const corners = curve.map(([at, value]) => `${x(at)},${y(value / top)}`).join(' ');
    return [
      `<polyline points="${corners}" fill="none" stroke="${colour}" stroke-width="2"/>`,
      text(x(last) + 16, y(1) + 8 + 20 * index, name, `fill="${colour}"`),
    ];
  });
  const svg = [
    `<svg xmlns="http://www.w3.org/2000/svg" width="${WIDTH}" height="${HEIGHT}" font-family="sans-serif" font-size="13">`,
    `<title>${title}</title>`,
    `<rect width="100%" height="100%" fill="#fff"/>`,
    ...axes,
    ...lines,
    text(x(last / 2), y(0) + 36, xTitle, 'text-anchor="middle"'),
    '</svg>\n',
  ];
  fs.writeFileSync(file, svg.join('\n'));
}
