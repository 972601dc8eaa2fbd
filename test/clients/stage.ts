// What a scenario is given: the target, a client, and a topic and a group of its own.
import type { ExpectStatic } from 'vitest';
import { CLIENTS, type ClientName } from './clients.ts';
import { type ConsumerOptions, type Driver, type Keys, type Producer, startDriver } from './driver.ts';
import type { Target } from './target.ts';

export const QUEUES_PER_BROKER = 2;

export interface Scenario {
  /** Its row in docs/compatibility.md. */
  feature: string;
  clients: ClientName[];
  run(stage: Stage): Promise<void>;
}

export type Stage = Awaited<ReturnType<ReturnType<typeof createStages>['open']>>;

function cached<Key, Value>(create: (key: Key) => Value) {
  const values = new Map<Key, Value>();
  const get = (key: Key) => values.get(key) ?? values.set(key, create(key)).get(key)!;
  return Object.assign(get, { all: () => [...values.values()] });
}

/** Scenarios share one driver and one ordinary producer for each client, started on first use. */
export function createStages(target: Target) {
  const { nameServer, keys, adminKeys, brokerNames } = target;
  const driverOf = cached((client: ClientName) =>
    startDriver(client, CLIENTS[client].command, { nameServer, keys }),
  );
  const producerOf = cached(async (client: ClientName) =>
    (await driverOf(client)).producer({ group: 'shared' }),
  );
  const administer = async <Result>(op: string, fields: object, client: ClientName = 'mqadmin 5.5.1') =>
    (await driverOf(client)).call<Result>(op, { keys: adminKeys, ...fields });
  const queues = brokerNames.flatMap((brokerName) =>
    Array.from({ length: QUEUES_PER_BROKER }, (_, queueId) => ({ brokerName, queueId })),
  );

  async function open(client: ClientName, feature: string, expect: ExpectStatic) {
    const name = `${client}-${feature}`.replaceAll(/\W+/g, '-');
    const [topic, group] = [`topic-${name}`, `group-${name}`];
    const isAdmin = client.startsWith('mqadmin');
    // mqadmin looks at what the Java client of its own version does.
    const library = client.replace('mqadmin', 'Java') as ClientName;
    const driver: Driver = await driverOf(library);
    const producer: Producer = await producerOf(library);

    /** The brokers in a topic's route: none if it has no route. */
    const brokersOf = (topic: string) =>
      administer<string[]>('brokersOf', { topic }).catch((error) => {
        if (/CODE: 17\b/.test(error.message)) return [];
        throw error;
      });
    const routed = (topic: string) => expect.poll(() => brokersOf(topic)).toEqual(brokerNames);
    await administer('createTopic', { topic, queues: QUEUES_PER_BROKER });
    await routed(topic);

    return {
      expect,
      target,
      client,
      topic,
      group,
      queues,
      driver,
      producer,
      driverOf,
      brokersOf,
      /** Waits until every broker is in a topic's route. */
      routed,
      consume: (options: Partial<ConsumerOptions> = {}) => driver.consumer({ topic, group, ...options }),
      /** Sends one message to each queue, and resolves to their bodies, sorted. */
      sendRound: async (label: string): Promise<string[]> => {
        const bodies = queues.map((queue) => `${label} ${queue.brokerName}/${queue.queueId}`);
        await Promise.all(
          queues.map((queue, index) => producer.send(topic, { body: bodies[index]! }, { queue })),
        );
        return bodies.toSorted();
      },
      /** Waits until the group's stored offsets add up to `count`. */
      committed: (count: number) => expect.poll(() => administer('committed', { topic, group })).toBe(count),
      /** Resolves to what a command prints. Its words are separated by spaces. */
      mqadmin: (command: string, as: Keys = adminKeys) => {
        const args = [...command.split(' '), '-n', nameServer];
        return administer<string>('mqadmin', { args, keys: as }, isAdmin ? client : undefined);
      },
    };
  }

  const stop = () => Promise.allSettled(driverOf.all().map(async (it) => (await it).stop()));
  return { open, stop };
}

/** Waits for the clock to pass a whole second, and resolves to it: some clients take no finer time. */
export async function nextSecond({ expect }: Stage) {
  const time = (Math.floor(Date.now() / 1000) + 1) * 1000;
  await expect.poll(() => Date.now()).toBeGreaterThan(time);
  return time;
}
