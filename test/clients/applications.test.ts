import { once } from 'node:events';
import { rm } from 'node:fs/promises';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { type Pod, rpcSettings, startPod } from '../support/pod.ts';
import { keepCalling } from '../support/rpc-client.ts';
import { STARTERS } from './applications/starters.ts';
import { make } from './applications/workshop.ts';

const WORKERS = 2;
const folders: Record<string, string> = {};

beforeAll(async () => {
  const making = Object.entries(STARTERS).map(async ([name, { steps }]) => {
    folders[name] = await make(name, steps);
  });
  await Promise.all(making);
});

/** Starts a pod as the application's image would: in its folder, and with the usual variables. */
async function start(name: keyof typeof STARTERS, isolation, modulePath = STARTERS[name].path) {
  const before = process.cwd();
  vi.stubEnv('NODE_ENV', 'production').stubEnv('HOSTNAME', '0.0.0.0');
  process.chdir(join(folders[name]!, STARTERS[name].workingDir ?? '.'));
  const pod = await startPod({
    workload: { kind: 'RpcCluster', modulePath, isolation },
    settings: rpcSettings(),
    sizes: { workers: WORKERS },
  }).finally(() => process.chdir(before));
  onTestFinished(() => pod[Symbol.asyncDispose]());
  await pod.until(() => pod.report?.ready || pod.report?.problem, 'loaded its module');
  expect(pod.report?.problem).toBeUndefined();
  return pod;
}

const urlOf = (pod: Pod) => `http://127.0.0.1:${pod.ports.http}`;
const countClosed = (pod: Pod) => pod.output.match(/^closed$/gm)?.length ?? 0;

/** Resolves to the status, the media type and the body. A request with a body is a POST of JSON. */
async function ask(pod: Pod, path: string, body?: string) {
  const post = body && { method: 'POST', headers: { 'content-type': 'application/json' }, body };
  const response = await fetch(urlOf(pod) + path, post || {});
  return `${response.status} ${response.headers.get('content-type')?.split(';')[0]} ${await response.text()}`;
}

async function expectEcho(pod: Pod, status = 200) {
  // This is too large for one read of a socket.
  const body = JSON.stringify({ text: 'ação '.repeat(12_000) });
  expect(await ask(pod, '/echo', body)).toBe(`${status} application/json ${body}`);
}

/** Resolves once the earlier workers have gone. */
async function reload(pod: Pod) {
  const countExits = async () =>
    Number(/^sluice_worker_events_total\{.*"exit".*\} (\d+)$/m.exec((await pod.probe('/metrics')).text)?.[1]);
  await pod.command({ name: 'reload' });
  await expect.poll(countExits).toBe(WORKERS);
}

/** Reloads under load, and then stops the pod. No request may fail, and no error may be logged. */
async function reloadAndStop(pod: Pod) {
  const page = await ask(pod, '/');
  const stop = keepCalling(4, () => ask(pod, '/').then((got) => (got === page ? {} : { error: got })));

  await reload(pod);

  expect(await stop()).toEqual({ errors: [], answered: expect.toSatisfy((count) => count > 0) });
  expect(await ask(pod, '/')).toBe(page);
  expect(await pod.stop('SIGTERM')).toBe(0);
  expect({ warnings: pod.warnings, errors: pod.output.match(/^.*"level":[56]0.*$/gm) }).toEqual({
    warnings: [],
    errors: null,
  });
}

describe.each(['Thread', 'Process'])('with the isolation %s', (isolation) => {
  test('Express serves its views, static files and errors, and reloads', async () => {
    const pod = await start('express', isolation);

    expect(await ask(pod, '/')).toMatch(/^200 text\/html .*Welcome to Express/s);
    expect(await ask(pod, '/users')).toBe('200 text/html respond with a resource');
    expect(await ask(pod, '/stylesheets/style.css')).toMatch(/^200 text\/css body/);
    const part = await fetch(`${urlOf(pod)}/stylesheets/style.css`, { headers: { range: 'bytes=1-3' } });
    expect([part.status, await part.text()]).toEqual([206, 'ody']);
    expect(await ask(pod, '/missing')).toMatch(/^404 text\/html .*Not Found/s);
    // The starter has no route for a POST, but it parses the body before it finds that out.
    expect(await ask(pod, '/users', '{"a":1}')).toMatch(/^404 /);
    expect(await ask(pod, '/users', '{"a":')).toMatch(/^400 text\/html .*JSON/s);
    await reloadAndStop(pod);
    expect(pod.output).toMatch(/GET \/missing .*404/);
  });

  test('Fastify serves the routes that it finds, reloads, and runs its onClose hooks', async () => {
    const pod = await start('fastify', isolation);

    expect(await ask(pod, '/')).toBe('200 application/json {"root":true}');
    expect(await ask(pod, '/example')).toBe('200 text/plain this is an example');
    expect(await ask(pod, '/missing')).toMatch(/^404 application\/json .*Route GET:\/missing not found/);
    await expectEcho(pod);
    await reloadAndStop(pod);
    expect(countClosed(pod)).toBe(2 * WORKERS);
  });

  test.each([
    ['server.js', 2 * WORKERS],
    ['app.js', 0],
  ])('Hono serves a page and static files from %s, and reloads', async (path, closings) => {
    const pod = await start('hono', isolation, path);

    expect(await ask(pod, '/')).toBe('200 text/html <h1>A page of Hono</h1>');
    expect(await ask(pod, '/note.txt')).toBe('200 text/plain a static file');
    expect(await ask(pod, '/missing')).toBe('404 text/plain 404 Not Found');
    await expectEcho(pod);
    await reloadAndStop(pod);
    expect(countClosed(pod)).toBe(closings);
  });

  test('NestJS serves its controller, reloads, and runs its shutdown hooks', async () => {
    const pod = await start('nest', isolation);

    expect(await ask(pod, '/')).toBe('200 text/html Hello World!');
    expect(await ask(pod, '/missing')).toMatch(/^404 application\/json .*Cannot GET \/missing/);
    await expectEcho(pod, 201);
    await reloadAndStop(pod);
    expect(countClosed(pod)).toBe(2 * WORKERS);
  });

  test('Next.js serves pages, their scripts and route handlers, and reloads', async () => {
    const pod = await start('next', isolation);

    const page = await ask(pod, '/');
    expect(page).toMatch(/^200 text\/html .*Hello world/is);
    expect(await ask(pod, /\/_next\/static\/[^"]+\.js/.exec(page)![0])).toMatch(/^200 \w+\/javascript ./);
    expect(await ask(pod, '/greet/ana')).toMatch(/^200 text\/html .*<h1>Welcome, ana<\/h1>/s);
    expect(await ask(pod, '/note.txt')).toBe('200 text/plain a static file');
    expect(await ask(pod, '/missing')).toMatch(/^404 text\/html /);
    await expectEcho(pod);
    await reloadAndStop(pod);
  });

  test('Next.js resizes images with its native addon, also after a reload', async () => {
    await rm(join(folders.next!, '.next/standalone/.next/cache'), { recursive: true, force: true });
    const pod = await start('next', isolation);
    const resize = async (width: number) => {
      const response = await fetch(`${urlOf(pod)}/_next/image?url=/red.png&q=75&w=${width}`);
      // A PNG file has its width here.
      return Buffer.from(await response.bytes()).readUInt32BE(16);
    };
    expect(await resize(64)).toBe(64);

    await reload(pod);

    expect(await resize(96)).toBe(96);
    expect(await pod.stop('SIGTERM')).toBe(0);
  });

  test('Next.js finishes the work of `after` before its pod stops', async () => {
    const pod = await start('next', isolation);

    expect(await ask(pod, '/later', '{}')).toBe('200 text/plain accepted');

    expect(await pod.stop('SIGTERM')).toBe(0);
    expect(countClosed(pod)).toBe(1);
  });

  describe('Socket.IO', () => {
    async function connect(pod: Pod, options = {}) {
      const { io } = createRequire(join(folders.socketIo!, 'server.js'))('socket.io-client');
      const socket = io(urlOf(pod), { forceNew: true, reconnectionDelay: 50, ...options });
      onTestFinished(() => void socket.close());
      const transports: string[] = [];
      const faults: unknown[] = [];
      socket.io.once('open', () => {
        transports.push(socket.io.engine.transport.name);
        socket.io.engine.on('upgrade', ({ name }) => transports.push(name));
      });
      socket.on('disconnect', (reason) => faults.push(reason));
      await new Promise((resolve, reject) => socket.once('connect', resolve).once('connect_error', reject));
      return { socket, transports, faults };
    }

    test.each([
      [{}, ['polling', 'websocket']],
      [{ transports: ['polling'] }, ['polling']],
    ])(
      'answers and broadcasts with two workers and no adapter, with the options %j',
      async (options, expected) => {
        const pod = await start('socketIo', isolation);

        const clients = await Promise.all(Array.from({ length: 16 }, () => connect(pod, options)));

        for (const value of ['text', { bytes: Buffer.alloc(100_000, 1) }]) {
          const answers = await Promise.all(clients.map(({ socket }) => socket.emitWithAck('echo', value)));
          expect(answers).toEqual(clients.map(() => value));
        }
        await expect.poll(() => clients.map((it) => it.transports)).toEqual(clients.map(() => expected));
        const heard = clients.map(({ socket }) => once(socket, 'news'));
        clients[0]!.socket.emit('announce', 'to all');
        expect(await Promise.all(heard)).toEqual(clients.map(() => ['to all']));
        expect(clients.flatMap(({ faults }) => faults)).toEqual([]);
      },
    );

    test('has its clients connect again after a reload, and closes when the pod stops', async () => {
      const pod = await start('socketIo', isolation);
      const { socket, transports } = await connect(pod);
      await expect.poll(() => transports).toContain('websocket');
      const reconnected = once(socket.io, 'reconnect');

      await reload(pod);

      await reconnected;
      expect(await socket.emitWithAck('echo', 'again')).toBe('again');
      expect(await pod.stop('SIGTERM')).toBe(0);
      expect(countClosed(pod)).toBe(2 * WORKERS);
    });
  });
});
