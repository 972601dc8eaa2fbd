export function sum(values: readonly number[]): number {
  return values.reduce((total, value) => total + value, 0);
}

export function mean(values: readonly number[]): number {
  return sum(values) / Math.max(1, values.length);
}

export function maxBy<Item>(items: readonly Item[], measure: (item: Item) => number): Item | undefined {
  return items.reduce<Item | undefined>(
    (most, item) => (most === undefined || measure(item) > measure(most) ? item : most),
    undefined,
  );
}

export function percent(share: number): string {
  return `${Math.round(share * 100)}%`;
}

export function duration(ms: number): string {
  return ms >= 1000
    ? `${Number((ms / 1000).toPrecision(3))} s`
    : `${Number(ms.toPrecision(ms < 1 ? 2 : 3))} ms`;
}

export function perSecond(rate: number): number {
  return Number(rate.toFixed(rate < 10 ? 1 : 0));
}

export function mebibytes(bytes: number): string {
  return `${Number((bytes / 2 ** 20).toFixed(bytes < 10 * 2 ** 20 ? 2 : 0))} MiB`;
}

export function count(amount: number, noun: string): string {
  return `${amount} ${noun}${amount === 1 ? '' : 's'}`;
}
