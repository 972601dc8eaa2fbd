// A group that pops over gRPC through anything, lets some leases run out, and writes down what it is given.
import { setTimeout } from 'node:timers/promises';
import { type BrokerAccess, BrokerClient } from '../../dist/runtime/rpc/messaging/broker-client.js';
import type { History } from './history.ts';
import { TOPIC } from './workload.ts';

const CONSUMERS = ['first', 'second'];
const NAMES = { group: { name: 'poppers' }, topic: { name: TOPIC } };
const RECEIVE = {
  ...NAMES,
  messageQueue: { topic: NAMES.topic },
  batchSize: 32,
  invisibleDuration: { seconds: 1 },
  longPollingTimeout: { seconds: 1 },
};

export function startPopping(access: BrokerAccess, { pops }: History) {
  const stopping = new AbortController();
  /** By body, how many acks had been answered before this one. */
  const settled = new Map<string, number>();

  async function popOnce(client: BrokerClient, clientId: string) {
    const [options, settledBefore] = [{ clientId, timeoutMs: 3000 }, settled.size];
    const bodies = new Map<string, string>();
    for (const { message } of await client.call('ReceiveMessage', RECEIVE, options)) {
      if (!message) continue;
      const [body, { deliveryAttempt: attempt, receiptHandle }] = [
        String(message.body),
        message.systemProperties,
      ];
      pops.push({ body, attempt, wasSettled: (settled.get(body) ?? Infinity) < settledBefore });
      if (attempt > 1 || pops.length % 50 !== 0) bodies.set(receiptHandle, body);
    }
    if (bodies.size === 0) return;
    const request = { ...NAMES, entries: [...bodies.keys()].map((receiptHandle) => ({ receiptHandle })) };
    const [{ entries }] = await client.call('AckMessage', request, options);
    for (const { receiptHandle, status } of entries) {
      const body = bodies.get(receiptHandle)!;
      if (status.code === 'OK' && !settled.has(body)) settled.set(body, settled.size);
    }
  }

  const running = CONSUMERS.map(async (clientId) => {
    const client = new BrokerClient(() => access);
    while (!stopping.signal.aborted) await popOnce(client, clientId).catch(() => setTimeout(10));
    client.close();
  });
  return { stop: () => (stopping.abort(), Promise.all(running)) };
}
