import { CLIENTS, type Client, JAVA, LIBRARIES, MQADMIN } from '../clients.ts';
import { startDriver } from '../driver.ts';
import type { Scenario } from '../stage.ts';
import { TRACE_TOPIC } from './queries.ts';
import { roundTrip } from './sending.ts';

export const ACCESS: Scenario[] = [
  {
    feature: 'TLS',
    clients: LIBRARIES,
    async run(stage) {
      const { command, tlsIsProcessWide }: Client = CLIENTS[stage.client];
      const { nameServer, keys } = stage.target;
      await using own = tlsIsProcessWide
        ? await startDriver(`${stage.client} TLS`, command, { nameServer, keys })
        : undefined;

      await roundTrip(stage, own ?? stage.driver, { tls: true });
    },
  },
  {
    feature: 'a wrong key is refused',
    clients: LIBRARIES,
    async run({ expect, target, topic, group, queues, driver, producer }) {
      const queue = queues[0]!;
      const cause = { sluice: /does not match/, rocketmq: /signature/i }[target.kind];
      await using stranger = await driver.producer({
        group,
        keys: { ...target.keys, secretKey: 'not-the-secret' },
      });

      await expect(stranger.send(topic, { body: 'forged' }, { queue })).rejects.toThrow(cause);

      expect(await producer.send(topic, { body: 'signed' }, { queue })).toMatchObject({ queueOffset: 0 });
    },
  },
  {
    feature: 'traces are closed to an ordinary key',
    clients: JAVA,
    async run({ expect, target, group, queues, driver }) {
      const read = driver.read({ topic: TRACE_TOPIC, group, queue: queues[0]!, offset: 0 });

      // In RocketMQ, a grant on every topic covers the broker's own topics too.
      if (target.kind === 'rocketmq') await expect(read).resolves.toBeInstanceOf(Array);
      else await expect(read).rejects.toThrow(/CODE: 16\b/);
    },
  },
  {
    feature: 'admin calls are closed to an ordinary key',
    clients: MQADMIN,
    async run({ expect, target, topic, mqadmin, brokersOf }) {
      const output = await mqadmin(`updateTopic -c ${target.clusterName} -t ${topic}-new`, target.keys);

      expect(output).toMatch(/CODE: 16\b/);
      expect(await brokersOf(`${topic}-new`)).toEqual([]);
    },
  },
];
