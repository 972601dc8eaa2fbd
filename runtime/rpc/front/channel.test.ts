import { expect, test, vi } from 'vitest';
import { Channel } from './channel.ts';

test('a call that comes after its connection has closed has its origin, and is closed again', () => {
  const submit = vi.fn();
  const channel = new Channel(1, {}, { submit, held: new Map() });
  const origin = { address: '127.0.0.1', metadataJson: '{}' };
  const call = () =>
    channel.submit({ type: 'call', method: 'a', body: '{}', timeoutMs: 0 }, origin, { bytes: 2 });

  call();
  call();
  channel.close();
  call();
  call();

  const sent = submit.mock.calls.map(([request]) => (request[0] === 'call' ? request[6] : request[0]));
  expect(sent).toEqual([origin, undefined, 'closed', origin, 'closed', origin, 'closed']);
});
