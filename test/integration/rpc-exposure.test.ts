import { once } from 'node:events';
import { Agent, request as httpRequest } from 'node:http';
import { text } from 'node:stream/consumers';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { WebSocket } from 'ws';
import { call } from '../support/call-load.ts';
import { sluice, startDev } from '../support/dev.ts';
import { connectShop, startShop } from '../support/grpc-service.ts';
import { rpcSettings, startRpcPod } from '../support/pod.ts';
import { brokerCluster, rpcCluster } from '../support/resources.ts';
import { post, request, RpcClient } from '../support/rpc-client.ts';

/** Unlike fetch, this sends any header. */
async function send(url, options = {}, body?) {
  const [response] = await once(httpRequest(url, options).end(body), 'response');
  return { status: response.statusCode, headers: response.headers, text: await text(response) };
}

function upgrade(url, headers) {
  const socket = new WebSocket(url, { headers }).on('error', () => undefined);
  return new Promise((resolve) => {
    socket
      .on('open', () => resolve(101))
      .on('unexpected-response', (_, { statusCode }) => resolve(statusCode));
  }).finally(() => socket.terminate());
}

describe('a pod', () => {
  const SOURCE = `import { defineService } from 'sluice-operator';
    const handler = () => 'ran';
    export default defineService({ methods: {
      open: { handler, route: 'GET /open' },
      routed: { handler, route: 'GET /routed', visibility: 'RouteOnly' },
      hidden: { handler, route: 'GET /hidden', visibility: 'Private' },
    } });`;
  let pod, url;
  beforeAll(async () => {
    pod = await startRpcPod(SOURCE);
    url = `http://127.0.0.1:${pod.ports.http}`;
  });
  afterAll(() => pod?.stop());

  test.each([
    ['open', { result: 'ran' }, 200],
    ['routed', { error: { code: -32601, message: 'Method not found: routed' } }, 200],
    ['hidden', { error: { code: -32601, message: 'Method not found: hidden' } }, 404],
  ])('serves the method %s only as its visibility says', async (method, response, routeStatus) => {
    using client = await RpcClient.connect(pod);

    expect(await (await post(pod, request(method))).json()).toMatchObject(response);
    expect(await (await post(pod, [request(method)])).json()).toMatchObject([response]);
    expect(await client.call(method)).toMatchObject(response);
    expect((await send(`${url}/${method}`)).status).toBe(routeStatus);
    expect(await pod.command({ name: 'call', method, paramsJson: '{}', timeoutMs: 30_000 })).toContain('ran');
  });

  const link = { 'sec-fetch-site': 'cross-site', 'sec-fetch-mode': 'navigate', 'sec-fetch-dest': 'document' };
  const shop = 'https://shop.example';
  test.each([
    ['a program', true, {}],
    ['a typed address', true, { 'sec-fetch-site': 'none' }],
    ['its own page behind a proxy', true, { 'sec-fetch-site': 'same-origin', origin: shop }],
    ["another site's image", false, { 'sec-fetch-site': 'cross-site', 'sec-fetch-dest': 'image' }],
    ['a page on another port', false, { 'sec-fetch-site': 'same-site' }],
    ["another site's script that navigates", false, link],
    ["another site's frame", false, { ...link, 'sec-fetch-dest': 'iframe', 'sec-fetch-user': '?1' }],
    ['a link that a person follows', true, { ...link, 'sec-fetch-user': '?1' }],
    ['an Origin that is the Host', true, { origin: shop, host: 'Shop.example:443' }],
    ['an Origin with another port', false, { origin: `${shop}:8443`, host: 'shop.example' }],
    ['an Origin that a proxy names', true, { origin: shop, 'x-forwarded-host': 'shop.example, inner' }],
    [
      'an Origin that Forwarded names',
      true,
      { origin: shop, forwarded: 'for=192.0.2.1;host="shop.example"' },
    ],
    [
      'an Origin with a forwarded port',
      true,
      { origin: `${shop}:8443`, host: 'shop.example', 'x-forwarded-port': '8443' },
    ],
    [
      'an Origin that a proxy does not name',
      false,
      { origin: 'https://other.example', 'x-forwarded-host': 'shop.example' },
    ],
    ['an opaque Origin', false, { origin: 'null' }],
    ['a Referer of its own', true, { referer: `${shop}/cart`, host: 'shop.example' }],
    ["another site's Referer", false, { referer: `${shop}/cart` }],
    ['a link on a plain HTTP page', true, { referer: `${shop}/cart`, 'upgrade-insecure-requests': '1' }],
  ])('for %s, lets the request in: %s', async (_who, isLetIn, headers) => {
    expect((await send(`${url}/open`, { headers })).status).toBe(isLetIn ? 200 : 403);
    expect(await upgrade(url, headers)).toBe(isLetIn ? 101 : 403);
  });

  test("refuses another site's form, though a person sent it", async () => {
    const headers = { ...link, 'sec-fetch-user': '?1' };

    expect((await send(url, { method: 'POST', headers }, JSON.stringify(request('open')))).status).toBe(403);
  });

  test("follows the manifest's visibility live, and reports a RouteOnly method with no route", async () => {
    await using shop = await startShop({
      methods: { echo: { visibility: 'Private' }, sum: { visibility: 'RouteOnly' } },
    });
    using client = connectShop(shop);
    const echo = () => new Promise((resolve) => client.Echo({}, (error) => resolve(error?.code ?? 0)));

    expect(await echo()).toBe(12);
    expect(await new Promise((resolve) => client.Sum(resolve).end())).toMatchObject({ code: 12 });
    await expect
      .poll(() => shop.report.problem?.message)
      .toContain('the method sum is RouteOnly and has no route');

    shop.send({ type: 'configure', settings: rpcSettings() });
    await expect.poll(echo).toBe(0);
  });

  test('keeps an idle connection for over 600 s, and still closes it to shut down', async () => {
    const agent = new Agent({ keepAlive: true });
    const { headers } = await send(`${url}/open`, { agent });

    expect(headers['keep-alive']).toBe('timeout=620');
    expect(await pod.stop('SIGTERM')).toBe(0);
    expect(pod.output).not.toContain('gave up waiting');
    agent.destroy();
  });
});

describe('sluice dev', () => {
  const inline = `
    const seen = [];
    export const list = () => seen;
    export const order = (value, { publish }) => publish('orders', value);
    export const ship = (params) => void seen.push(Buffer.isBuffer(params) ? [...params] : params);
    export const bytes = (values, { publish }) => publish('orders', Uint8Array.from(values));
    export const audit = () => 'ran';
    export const hook = () => 'ran';`;
  const methods = {
    ship: { subscribe: { topic: 'orders' } },
    audit: { subscribe: { topic: 'audits' }, visibility: 'Public' },
    hook: { subscribe: { topic: 'hooks' }, route: 'POST /hook' },
  };
  let dev, url;
  const cli = (args, input?) => sluice([...args, '--data-dir', dev.dataDir], input);
  beforeAll(async () => {
    dev = await startDev({
      files: ['--allow-host', 'tunnel.example'],
      manifests: [
        brokerCluster('events'),
        rpcCluster('shop', {
          broker: { name: 'events' },
          module: { inline },
          methods,
          workers: { min: 1, max: 1 },
        }),
      ],
    });
    url = (await dev.endpoints('shop')).http;
  });
  afterAll(() => dev?.stop());

  test('a subscribed method is reached only in the ways that it asks for', async () => {
    await expect(call(url, 'ship', {})).rejects.toThrow('Method not found');
    await expect(call(url, 'hook', {})).rejects.toThrow('Method not found');
    expect((await send(new URL('/hook', url), { method: 'POST' })).text).toBe('"ran"');
    expect(await call(url, 'audit', {})).toBe('ran');
    await expect.poll(dev.output).toContain('the visibility of the method ship is Private');
  });

  test('messages and the CLI keep large integers, and bytes that are not text', async () => {
    await cli(['call', 'shop', 'order', '{"id":9007199254740993}']);
    await cli(['call', 'shop', 'bytes', '[90,111,235]']);
    await cli(['send', 'events', 'orders'], '\ufeff{"id":-9223372036854775807}');
    await cli(['call', 'shop', 'ship', '-'], '\ufeff{"id":18446744073709551615}');
    await expect.poll(() => call(url, 'list')).toHaveLength(4);

    const listed = (await cli(['call', 'shop', 'list'])).stdout.replaceAll(/\s/g, '');
    for (const value of [
      '{"id":9007199254740993}',
      '[90,111,235]',
      '{"id":-9223372036854775807}',
      '{"id":18446744073709551615}',
    ])
      expect(listed).toContain(value);
    for (const output of ['text', 'json', 'yaml']) {
      const tail = await cli(['tail', 'events', 'orders', '--from', 'first', '--count', '3', '-o', output]);
      expect(tail.stdout).toContain(':9007199254740993}');
    }
    expect((await cli(['call', 'shop', 'ship', '-'], Buffer.from('["ë"]', 'latin1'))).stderr).toContain(
      'not valid UTF-8',
    );
  });

  test.each([
    ['localhost:8080', true],
    ['[::1]:8080', true],
    ['shop.localhost', true],
    ['Tunnel.example:443', true],
    ['rebound.example:8080', false],
    ['localhost.rebound.example', false],
    ['127.0.0.1.rebound.example', false],
  ])('the Host %s is answered: %s', async (host, isAnswered) => {
    const headers = { host, 'sec-fetch-site': 'same-origin', 'x-forwarded-host': 'localhost' };
    const [{ metrics }] = await dev.ps('shop');

    expect((await send(new URL('/hook', url), { method: 'POST', headers })).status).toBe(
      isAnswered ? 200 : 403,
    );
    expect(await upgrade(url, headers)).toBe(isAnswered ? 101 : 403);
    expect((await send(metrics, { headers })).status).toBe(isAnswered ? 200 : 403);
  });

  test('a connection that was let in is still refused for another Host', async () => {
    const agent = new Agent({ keepAlive: true, maxSockets: 1 });
    const statuses = [];

    for (const host of ['localhost', 'rebound.example', 'rebound.example'])
      statuses.push((await send(new URL('/hook', url), { method: 'POST', agent, headers: { host } })).status);
    agent.destroy();

    expect(statuses).toEqual([200, 403, 403]);
  });
});
