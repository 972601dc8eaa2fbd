import type { Ratio } from '../schedule.ts';
import { times } from './figures.ts';

const [LABELS, WIDTH, ROW, TOP] = [640, 360, 18, 24];
/** The axis is logarithmic, between these. */
const [LEAST, MOST] = [0.125, 64];

const xOf = (ratio: number) =>
  Math.round(
    LABELS + (WIDTH * Math.log(Math.min(MOST, Math.max(LEAST, ratio)) / LEAST)) / Math.log(MOST / LEAST),
  );

/** Each ratio as a dot on its range, with a tick at its target, as SVG. */
export function plotRatios(ratios: readonly Ratio[]) {
  const height = TOP + ratios.length * ROW;
  const grid = [0.25, 0.5, 1, 2, 4, 8, 16, 32].map(
    (at) =>
      `<path d="M${xOf(at)} ${TOP - 6}V${height}" stroke="${at === 1 ? '#888' : '#ddd'}"/><text x="${xOf(at)}" y="13" text-anchor="middle">${at}x</text>`,
  );
  const rows = ratios.map(({ name, figure, peer, value, low, high, target }, at) => {
    const y = TOP + at * ROW + ROW / 2;
    const colour = value >= (target ?? 0) ? '#1f6feb' : '#d1720a';
    return [
      `<text x="${LABELS - 8}" y="${y + 4}" text-anchor="end">${name}: ${figure}, beside ${peer}</text>`,
      target ? `<path d="M${xOf(target)} ${y - 7}v14" stroke="#000"/>` : '',
      `<path d="M${xOf(low)} ${y}H${xOf(high)}" stroke="${colour}" stroke-width="2"/>`,
      `<circle cx="${xOf(value)}" cy="${y}" r="4" fill="${colour}"/>`,
      `<text x="${LABELS + WIDTH + 10}" y="${y + 4}">${times(value)}</text>`,
    ].join('');
  });
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${LABELS + WIDTH + 60} ${height + 6}" font-family="sans-serif" font-size="11">`,
    '<rect width="100%" height="100%" fill="#fff"/>',
    ...grid,
    ...rows,
    '</svg>\n',
  ].join('\n');
}
