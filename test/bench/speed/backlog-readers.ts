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

process.on('disconnect', () => process.exit());
process.on('message', async (durationMs: number) => {
  // Each group has a reader for each queue, and begins in a part of the log of its own.
  const cursors = clients.map((_, reader) => {
    const group = Math.floor(reader / queues);
    const offset = Math.floor((group * queues * queueLength) / readers);
    return { topic, queueId: reader % queues, offset, values: { consumerGroup: `readers-${group}` } };
  });
  const tally = new Tally();
  await repeatFor(durationMs, readers, tally, (reader) => clients[reader]!.pull(cursors[reader]!));
  process.send!(tally.count);
});
process.send!(0);
