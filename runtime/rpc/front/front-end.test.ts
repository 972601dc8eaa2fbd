import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { pino } from 'pino';
import { afterEach, expect, test, vi } from 'vitest';
import { StageTimes } from '../../metrics/stages.ts';
import { Callers } from './callers.ts';
import { RpcFrontEnd } from './front-end.ts';

afterEach(() => vi.useRealTimers());

test.each([10, 20_000_000])(
  'a connection that has had a result of %i characters is closed once it has been idle for 620 s, and not before',
  async (length) => {
    vi.useFakeTimers({ toFake: ['setInterval'] });
    const context = {
      log: pino({ enabled: false }),
      stages: new StageTimes(),
      sweeper: { note: () => undefined },
      limits: {},
      config: { settings: {} },
      submit: ([type, connectionId, callId]) =>
        type === 'call' && frontEnd.receive([connectionId, callId, `"${'x'.repeat(length)}"`]),
    };
    const frontEnd = new RpcFrontEnd(context, new Callers());
    await using server = createServer((socket) => frontEnd.adopt(socket, 'http')).listen(0, '127.0.0.1');
    await once(server, 'listening');
    const client = connect(server.address().port, '127.0.0.1');
    const body = '{"jsonrpc":"2.0","id":1,"method":"text"}';
    client.write(`POST / HTTP/1.1\r\nHost: localhost\r\nContent-Length: ${body.length}\r\n\r\n${body}`);
    for await (const chunk of client.iterator({ destroyOnReturn: false }))
      if (String(chunk).endsWith('}')) break;
    const [socket] = frontEnd.sockets;
    await expect.poll(() => socket.timeout).toBeFalsy();

    vi.advanceTimersByTime(620_000);
    expect(socket.destroyed).toBe(false);
    vi.advanceTimersByTime(20_000);
    expect(socket.destroyed).toBe(true);

    client.destroy();
  },
);
