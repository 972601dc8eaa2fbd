import { readFileSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import type { NetworkLoad } from '../control/report.ts';

export type QueueBytes = Pick<NetworkLoad, 'receiveQueueBytes' | 'sendQueueBytes'>;

const TABLES = ['/proc/net/tcp', '/proc/net/tcp6'];
/** The kernel walks every socket of the node for each read, so reading may take only this share of the time. */
const TIME_SHARE = 0.005;
/** A reading is never older than this. */
const MAX_AGE_MS = 30_000;
/** Queues that hold less than this are only what is in flight. */
const BACKLOG_BYTES = 64 * 1024;
/** Each CPU adds to the kernel's count of TCP memory in steps of 256 pages, so less growth than this means nothing. */
const GROWTH_PAGES = 512;
const ESTABLISHED_ROW = /^ *\d+: \w+:(\w+) \w+:\w+ 01 (\w+):(\w+)/gm;

/**
 * Measures what the kernel has queued for connections to some local ports. Outside Linux the result is 0. A reading takes
 * a core from the clients for several milliseconds, so it is repeated early only when there may be a backlog.
 */
export class SocketQueues {
  latest: QueueBytes = { receiveQueueBytes: 0, sendQueueBytes: 0 };
  readonly #countPages: () => number;
  #nextReadAt = 0;
  #staleAt = 0;
  /** This is the least TCP memory since the last reading. */
  #leastPages = 0;

  constructor(countPages = countTcpPages) {
    this.#countPages = countPages;
  }

  async refresh(ports: readonly number[]): Promise<void> {
    const startedAt = performance.now();
    if (startedAt < this.#nextReadAt) return;
    const pages = this.#countPages();
    this.#leastPages = Math.min(this.#leastPages, pages);
    const hadBacklog = this.latest.receiveQueueBytes + this.latest.sendQueueBytes >= BACKLOG_BYTES;
    if (startedAt < this.#staleAt && !hadBacklog && pages - this.#leastPages < GROWTH_PAGES) return;
    this.#nextReadAt = Infinity;
    this.#staleAt = startedAt + MAX_AGE_MS;
    this.#leastPages = pages;
    const tables = await Promise.all(TABLES.map((path) => readFile(path, 'latin1').catch(() => '')));
    this.latest = sumQueues(tables.join(''), ports);
    this.#nextReadAt = startedAt + Math.min(MAX_AGE_MS, (performance.now() - startedAt) / TIME_SHARE);
  }
}

/** Returns the pages that all the TCP queues of the node take, or NaN if the kernel does not say. This walks no socket. */
function countTcpPages(): number {
  try {
    return Number(/^TCP:.* mem (-?\d+)/m.exec(readFileSync('/proc/net/sockstat', 'latin1'))?.[1]);
  } catch {
    return NaN;
  }
}

function sumQueues(table: string, ports: readonly number[]): QueueBytes {
  const sums = { receiveQueueBytes: 0, sendQueueBytes: 0 };
  for (const [, port, unsent, unread] of table.matchAll(ESTABLISHED_ROW)) {
    if (!ports.includes(parseInt(port!, 16))) continue;
    sums.sendQueueBytes += parseInt(unsent!, 16);
    sums.receiveQueueBytes += parseInt(unread!, 16);
  }
  return sums;
}
