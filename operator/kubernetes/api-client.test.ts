import { expect, test } from 'vitest';
import { scriptedApi } from '../../test/support/scripted-api.ts';

const target = { kind: 'ConfigMap', namespace: 'n', name: 'a' } as const;

test('requests share connections', async () => {
  const sockets = new Set();
  const client = await scriptedApi(({ socket }, response) => (sockets.add(socket), response.end('{}')));

  for (let count = 0; count < 20; count++) await client.get(target);

  expect(sockets.size).toBeLessThanOrEqual(2);
});

test('fields that the library would rename or parse go and come as they are', async () => {
  const client = await scriptedApi(({ body }, response) => response.end(body));
  const object = { from: [1], default: 2, metadata: { creationTimestamp: '2030-01-01T00:00:00Z' } };

  expect(await client.apply(target, object)).toEqual(object);
});

test('a list of metadata is asked for as such, and may have null for its items', async () => {
  const client = await scriptedApi(({ headers }, response) =>
    response
      .writeHead(headers.accept!.includes('as=PartialObjectMetadataList') ? 200 : 406)
      .end('{"items":null,"metadata":{}}'),
  );

  expect(await Array.fromAsync(client.list(target, { onlyMetadata: true }))).toMatchObject([{ items: [] }]);
});

test.each([
  { status: 409, body: '{"code":409,"message":"it changed"}', message: 'it changed' },
  { status: 502, body: 'Bad Gateway\n', message: 'Bad Gateway' },
])('a $status is an error with the words of the server', async ({ status, body, message }) => {
  const client = await scriptedApi((_, response) => response.writeHead(status).end(body));

  await expect(client.get(target)).rejects.toMatchObject({ status, message });
});
