// A group that pops over gRPC through anything, lets some leases run out, and writes down what it is given.
import { setTimeout } from 'node:timers/promises';
import { type BrokerAccess, BrokerClient } from '../../dist/runtime/rpc/messaging/broker-client.js';
import { type History, nameOf } from './history.ts';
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
  /** By place, how many acks had been answered before this one. */
  const settled = new Map<string, number>();

  async function popOnce(client: BrokerClient, clientId: string) {
    const [options, settledBefore] = [{ clientId, timeoutMs: 3000 }, settled.size];
    const places = new Map<string, string>();
    for (const { message } of await client.call('ReceiveMessage', RECEIVE, options)) {
      if (!message) continue;
      const {
        deliveryAttempt: attempt,
        receiptHandle,
        queueId = 0,
        queueOffset = 0,
      } = message.systemProperties;
      const place = { queueId, queueOffset };
      const wasSettled = (settled.get(nameOf(place)) ?? Infinity) < settledBefore;
      pops.push({ ...place, body: String(message.body), attempt, wasSettled });
      if (attempt > 1 || pops.length % 50 !== 0) places.set(receiptHandle, nameOf(place));
    }
    if (places.size === 0) return;
    const request = { ...NAMES, entries: [...places.keys()].map((receiptHandle) => ({ receiptHandle })) };
    const [{ entries }] = await client.call('AckMessage', request, options);
    for (const { receiptHandle, status } of entries) {
      const place = places.get(receiptHandle)!;
      if (status.code === 'OK' && !settled.has(place)) settled.set(place, settled.size);
    }
  }

  const running = CONSUMERS.map(async (clientId) => {
    const client = new BrokerClient(() => access);
    while (!stopping.signal.aborted) await popOnce(client, clientId).catch(() => setTimeout(10));
    client.close();
  });
  return { stop: () => (stopping.abort(), Promise.all(running)) };
}
