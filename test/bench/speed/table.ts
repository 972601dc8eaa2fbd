// A run's ratios and memory as Markdown, for docs/performance.md.
import type { Memory, Ratio, Verdict } from '../schedule.ts';
import { times, whole } from './figures.ts';
import { isMet } from './summary.ts';

const HEADINGS = ['Case', 'Figure', 'Sluice', 'Beside', 'Its figure', 'Ratio (range)', 'Target', 'MiB'];

export function tabulate(verdicts: readonly Verdict[]) {
  const rows = verdicts.flatMap(({ ratios = [], memory }) => ratios.map((ratio) => rowOf(ratio, memory)));
  const table = [HEADINGS, HEADINGS.map(() => '---'), ...rows].map((cells) => `| ${cells.join(' | ')} |\n`);
  const memories = verdicts.flatMap(({ memory }) => memory ?? []);
  return (
    (rows.length > 0 ? `${table.join('')}\n` : '') + (memories.length > 0 ? describeMemory(memories) : '')
  );
}

function rowOf(ratio: Ratio, memory: Memory | undefined) {
  const { name, figure, peer, figures, value, low, high, target } = ratio;
  return [
    name,
    figure,
    figures[0],
    peer,
    figures[1],
    `${times(value)} (${times(low)} to ${times(high)})`,
    target === undefined ? '' : `${target}x, ${isMet(ratio) ? 'met' : 'missed'}`,
    memory ? whole(memory.mib) : '',
  ];
}

function describeMemory(memories: readonly Memory[]) {
  const sorted = memories.toSorted((a, b) => b.mib - a.mib);
  const [most, least] = [sorted[0]!, sorted.at(-1)!];
  const over = sorted
    .filter(({ mib, maxMib }) => mib >= maxMib)
    .map(({ name, mib }) => `${name} (${whole(mib)})`);
  return (
    `A member's peak memory was ${whole(least.mib)} to ${whole(most.mib)} MiB in these ${sorted.length} cases. ` +
    `The target of under ${most.maxMib} MiB is ${over.length > 0 ? `missed in: ${over.join('; ')}` : 'met in all'}.\n\n`
  );
}
