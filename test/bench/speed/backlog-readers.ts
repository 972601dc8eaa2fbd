// A process of consumers that read a backlog. It is apart from the producer, whose timing it would otherwise disturb.
import { setPriority } from 'node:os';
import { repeatFor, Tally } from '../tally.ts';
import type { Broker } from './brokers.ts';
import { openPuller } from './puller.ts';

export interface ReadersPlan extends Pick<Broker, 'address' | 'credentials'> {
  readonly topic: string;
  readonly queues: number;
  readonly queueLength: number;
  readonly readers: number;
}

// Real consumers are on other machines, so these give way to the broker and to the producer.
setPriority(19);
const plan = JSON.parse(process.argv[2]!) as ReadersPlan;
const { topic, queues, queueLength, readers } = plan;
const clients = await Promise.all(Array.from({ length: readers }, () => openPuller(plan)));

// Each group has a reader for each queue, and a part of the log of its own.
const partLength = Math.floor((queues * queueLength) / readers);
const cursors = clients.map((_, reader) => {
  const group = Math.floor(reader / queues);
  const start = group * partLength;
  return {
    topic,
    queueId: reader % queues,
    start,
    offset: start,
    values: { consumerGroup: `readers-${group}` },
  };
});

process.on('disconnect', () => process.exit());
// A round goes on where the last one stopped, since the broker still has what that one read last.
process.on('message', async (durationMs: number) => {
  const tally = new Tally();
  await repeatFor(durationMs, readers, tally, (reader) => {
    const cursor = cursors[reader]!;
    if (cursor.offset >= cursor.start + partLength) cursor.offset = cursor.start;
    return clients[reader]!.pull(cursor);
  });
  process.send!(tally.count);
});
process.send!(0);
