import { readFile } from 'node:fs/promises';
import type { NetworkLoad } from '../control/report.ts';

export type QueueBytes = Pick<NetworkLoad, 'receiveQueueBytes' | 'sendQueueBytes'>;

const TABLES = ['/proc/net/tcp', '/proc/net/tcp6'];
/** The kernel walks every socket of the node for each read, so reading may take only this share of the time. */
const TIME_SHARE = 0.005;
const ESTABLISHED_ROW = /^ *\d+: \w+:(\w+) \w+:\w+ 01 (\w+):(\w+)/gm;

/** Measures what the kernel has queued for connections to some local ports. Outside Linux the result is 0. */
export class SocketQueues {
  latest: QueueBytes = { receiveQueueBytes: 0, sendQueueBytes: 0 };
  #nextReadAt = 0;

  async refresh(ports: readonly number[]): Promise<void> {
    const startedAt = performance.now();
    if (startedAt < this.#nextReadAt) return;
    this.#nextReadAt = Infinity;
    const tables = await Promise.all(TABLES.map((path) => readFile(path, 'latin1').catch(() => '')));
    this.latest = sumQueues(tables.join(''), ports);
    this.#nextReadAt = startedAt + Math.min(30_000, (performance.now() - startedAt) / TIME_SHARE);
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
