import type { Load, Server } from './compare.ts';

export interface Family<S extends Server = Server> {
  readonly name: string;
  readonly unit: string;
  start(): Promise<S>;
  /** They share the server. */
  readonly loads: readonly (readonly [label: string, open: (server: S) => Promise<Load>])[];
}

export function bySize<S>(sizes: number[], open: (server: S, size: number) => Promise<Load>) {
  return sizes.map((size) => [size.toLocaleString('en-US'), (server: S) => open(server, size)] as const);
}
