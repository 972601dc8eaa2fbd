import { expect, onTestFinished, test } from 'vitest';
import { BrokerClient } from '../../dist/runtime/rpc/messaging/broker-client.js';
import { Shard } from '../support/shard.ts';

const DEFAULT_MAX_RETRIES = 16;

test('a message is marked as a suspect only on its last try, and a copy that is sent on is not', async () => {
  const shard = await Shard.start({ replicas: 1, settings: { auth: { mode: 'None' } } });
  const address = `127.0.0.1:${shard.master.ports.messaging}`;
  const client = new BrokerClient(() => ({ address, accessKey: '', secretKey: '' }));
  onTestFinished(() => (client.close(), shard.stop()));
  const topic = { name: 'orders' };
  const names = { group: { name: 'shipping' }, topic, messageQueue: { topic } };
  const call = (method, request) =>
    client.call(method, { ...names, ...request }, { clientId: 'consumer', timeoutMs: 60_000 });
  const receive = async () =>
    (await call('ReceiveMessage', { invisibleDuration: { seconds: 60 } }))[1].message;
  await call('SendMessage', { messages: [{ topic, userProperties: { own: 'yes' } }] });

  for (let tries = 0; tries < DEFAULT_MAX_RETRIES; tries++) {
    const { userProperties, systemProperties } = await receive();
    expect(userProperties).toEqual({ own: 'yes' });
    // The lease ends at once with no failure reported, as if the consumer had crashed.
    await call('ChangeInvisibleDuration', { receiptHandle: systemProperties.receiptHandle });
  }
  const { userProperties } = await receive();

  expect(userProperties).toEqual({ own: 'yes', SLUICE_SUSPECT: 'true' });
  await call('SendMessage', { messages: [{ topic, userProperties }] });
  expect((await receive()).userProperties).toEqual({ own: 'yes' });
});
