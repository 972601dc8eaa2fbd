import { afterAll, beforeAll, describe, test } from 'vitest';
import { RequestCode } from '../../runtime/broker/remoting/codes.ts';
import { type Command, Flag, encodeCommand } from '../../runtime/broker/remoting/frame.ts';
import { startOldPort } from '../support/old-member.ts';
import { sendFrame } from '../support/raw-sends.ts';
import { toProperties } from '../support/remoting-client.ts';
import { Shard } from '../support/shard.ts';

/** Where a pulled message has the port of its born host. */
const BORN_PORT_AT = 52;

const nextRequest = (client, code) =>
  new Promise<Command>((resolve) => client.on('request', (it) => it.code === code && resolve(it)));

describe.concurrent.for(['this release', 'release 0.1'])(
  'a client forwarded to a master of %s',
  (release) => {
    let shard: Shard;
    const ports = new DisposableStack();
    const connect = () => shard.connect(shard.followers[0]);

    beforeAll(async () => {
      const [realPorts, oldPorts] = [{}, {}];
      for (const name of release === 'release 0.1' ? ['broker-0', 'broker-1'] : [])
        oldPorts[name] = ports.use(await startOldPort(() => realPorts[name])).port;
      const replicationPortOf = (pod) => {
        realPorts[pod.name] = pod.ports.replication;
        return oldPorts[pod.name] ?? pod.ports.replication;
      };
      shard = await Shard.start({ replicas: 2, sizes: { ioThreads: 2 }, replicationPortOf });
    });
    afterAll(async () => {
      await shard.stop();
      ports.dispose();
    });

    test('has its sends stored in order, with its own address', async ({ expect }) => {
      using client = await connect();
      const bodies = Array.from({ length: 300 }, (_, at) => String(at).padEnd(at % 50 ? 10 : 700_000));

      const answers = await Promise.all(bodies.map((body) => client.send('orders', 0, body)));

      expect(answers.map(({ code, fields }) => [code, fields.queueOffset])).toEqual(
        bodies.map((_, at) => [0, `${at}`]),
      );
      expect((await client.readQueue('orders', 0)).join() === bodies.join()).toBe(true);
      expect((await client.pull('orders', 0, 1)).body.readInt32BE(BORN_PORT_AT)).toBe(
        client.socket.localPort,
      );
    });

    test('is in its group, hears of others, and is out when it closes', async ({ expect }) => {
      using stays = await connect();
      using leaves = await connect();
      await stays.heartbeat('stays', 'pair');
      await leaves.heartbeat('leaves', 'pair');
      expect(await stays.members('pair')).toEqual(['leaves', 'stays']);
      const notice = nextRequest(stays, RequestCode.consumersChanged);

      leaves.socket.destroy();

      expect((await notice).fields.consumerGroup).toBe('pair');
      await expect.poll(() => stays.members('pair')).toEqual(['stays']);
    });

    test('pulls with the filter of its own heartbeat', async ({ expect }) => {
      using red = await connect();
      using blue = await connect();
      for (const [tag, client] of Object.entries({ red, blue })) {
        await client.heartbeat(tag, tag, [{ topic: 'orders', subString: tag }]);
        await client.send('orders', 1, tag, { i: toProperties({ TAGS: tag }) });
      }

      const { messages } = await red.pull('orders', 1, 0, { consumerGroup: 'red' });

      expect(messages.map(({ body }) => String(body))).toEqual(['red']);
    });

    test("answers an administrator's question, whatever its fields are named", async ({ expect }) => {
      using client = await connect();
      using admin = await shard.connectAdmin();
      await client.heartbeat('asked', 'askers');
      const fields = JSON.parse('{"__proto__": "odd"}');
      void nextRequest(client, RequestCode.consumerRunningInfo).then(({ opaque }) =>
        client.socket.write(
          encodeCommand(false, opaque, Flag.response, { code: 0, fields, body: Buffer.from('fine') }),
        ),
      );

      const answer = await admin.request(RequestCode.consumerRunningInfo, {
        consumerGroup: 'askers',
        clientId: 'asked',
      });

      expect([answer.code, String(answer.body)]).toEqual([0, 'fine']);
    });

    test('is asked about its open transaction', async ({ expect }) => {
      using client = await connect();
      const check = nextRequest(client, RequestCode.checkTransaction);
      const heartbeat = { clientID: 'till', producerDataSet: [{ groupName: 'tills' }] };
      await client.request(RequestCode.heartbeat, {}, JSON.stringify(heartbeat));
      const properties = {
        TRAN_MSG: true,
        PGROUP: 'tills',
        UNIQ_KEY: 'T1',
        CHECK_IMMUNITY_TIME_IN_SECONDS: 0,
      };

      await client.send('orders', 2, 'open', { f: 4, i: toProperties(properties) });

      expect((await check).fields.transactionId).toBe('T1');
    });

    test.for([
      ['one-way', 3],
      ['Go', 4],
    ] as const)('has a %s send stored though it closes at once', async ([kind, queueId], { expect }) => {
      using reader = await connect();
      for (const pod of [shard.followers[0], shard.followers[0], shard.master, shard.master])
        (await shard.connect(pod)).socket.end(sendFrame(queueId, kind, kind));

      await expect.poll(() => reader.readQueue('orders', queueId)).toEqual(Array(4).fill(kind));
    });

    test('holds up no other when it does not read', async ({ expect }) => {
      using deaf = await connect();
      using other = await connect();
      await other.send('orders', 5, Buffer.alloc(1_000_000));
      deaf.socket.pause();
      const unread = Array.from({ length: 100 }, () => deaf.pull('orders', 5, 0).then(({ code }) => code));

      for (let round = 0; round < 10; round++) {
        expect((await other.send('orders', 6, 'small')).code).toBe(0);
        expect((await other.pull('orders', 5, 0)).messages).toHaveLength(1);
      }

      deaf.socket.resume();
      expect(new Set(await Promise.all(unread))).toEqual(new Set([0]));
    });
  },
);
