import { once } from 'node:events';
import { type AddressInfo, type Socket, createServer } from 'node:net';
import { pino } from 'pino';
import { expect, onTestFinished, test } from 'vitest';
import { MEMBER_TLS } from '../../../test/support/old-member.ts';
import { PeerCalls } from './peer-calls.ts';
import { PeerPort } from './peer-port.ts';

const question = (version) => ({ type: 'topics', version }) as const;

/** Starts a member whose answer to each version the test controls. */
async function startPeer() {
  const answers = [0, 1, 2].map(() => Promise.withResolvers<unknown>());
  const port = new PeerPort((use) => use(MEMBER_TLS), pino({ enabled: false }));
  const peers = new PeerCalls(
    port,
    { answerPeer: ({ version }) => answers[version]!.promise } as never,
    () => {},
  );
  const sockets: Socket[] = [];
  const server = createServer(
    { pauseOnConnect: true },
    (socket) => (sockets.push(socket), port.accept(socket)),
  );
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  const address = { host: '127.0.0.1', port: (server.address() as AddressInfo).port };
  return { answers, sockets, ask: (version, ms = 30_000) => peers.ask(address, question(version), ms) };
}

test.for(['TimedOut', 'Declined'])('a question that ends as %s fails alone', async (code) => {
  const { answers, sockets, ask } = await startPeer();
  const patient = ask(0);
  answers[1]!.promise.catch(() => undefined);
  if (code === 'Declined') answers[1]!.reject(new Error('not now'));

  await expect(ask(1, code === 'TimedOut' ? 1 : undefined)).rejects.toMatchObject({ code });

  answers[2]!.resolve({ version: 2 });
  expect(await ask(2)).toEqual({ version: 2 });
  answers[0]!.resolve({ version: 0 });
  expect(await patient).toEqual({ version: 0 });
  await expect.poll(() => sockets.map(({ destroyed }) => destroyed)).toEqual([true, false]);
});

test('a member that hangs up is unreachable', async () => {
  const { sockets, ask } = await startPeer();
  const asked = ask(0);
  await expect.poll(() => sockets).toHaveLength(1);

  sockets[0]!.destroy();

  await expect(asked).rejects.toMatchObject({ code: 'Unreachable' });
});
