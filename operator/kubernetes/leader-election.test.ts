import { pino } from 'pino';
import { expect, test } from 'vitest';
import { scriptedApi } from '../../test/support/scripted-api.ts';
import { LeaderElection } from './leader-election.ts';

const never = new AbortController().signal;
const TIMES = { durationMs: 3_600_000, renewDeadlineMs: 3_000_000, retryMs: 10 };

async function stage() {
  const api = {
    lease: undefined as { metadata: { resourceVersion: string }; spec: object } | undefined,
    hangs: false,
    reads: 0,
  };
  const client = await scriptedApi(({ method, body }, response) => {
    if (api.hangs) return;
    if (method === 'GET') api.reads++;
    else {
      const { metadata, spec } = JSON.parse(body);
      if (metadata.resourceVersion !== api.lease?.metadata.resourceVersion)
        return void response.writeHead(409).end();
      api.lease = { metadata: { resourceVersion: `${Number(metadata.resourceVersion ?? 0) + 1}` }, spec };
    }
    response.writeHead(api.lease ? 200 : 404).end(JSON.stringify(api.lease));
  });
  const candidate = (identity: string, times = {}) =>
    new LeaderElection(
      client,
      pino({ enabled: false }),
      { namespace: 'n', leaseName: 'l', identity },
      { ...TIMES, ...times },
    );
  return { api, candidate };
}

test('a standby waits while the lease is held, and leads once it is released', async () => {
  const { api, candidate } = await stage();
  const leader = candidate('a');
  await leader.acquire(never);

  const standby = candidate('b').acquire(never);
  await expect.poll(() => api.reads, { timeout: 30_000 }).toBeGreaterThan(5);
  expect(api.lease?.spec).toMatchObject({
    holderIdentity: 'a',
    renewTime: expect.stringMatching(/\.\d{6}Z$/),
  });

  await leader.release();
  await standby;
  expect(api.lease?.spec).toMatchObject({ holderIdentity: 'b', leaseTransitions: 1 });
});

test('a lease that is not renewed runs out, and its holder learns that it lost', async () => {
  const { api, candidate } = await stage();
  const sleeper = candidate('a', { durationMs: 1000 });
  await sleeper.acquire(never);

  await candidate('b').acquire(never);
  await sleeper.hold(never);
  await sleeper.release();

  expect(api.lease?.spec).toMatchObject({ holderIdentity: 'b' });
});

test('a leader whose requests hang gives up', async () => {
  const { api, candidate } = await stage();
  const leader = candidate('a', { renewDeadlineMs: 100 });
  await leader.acquire(never);
  api.hangs = true;

  await expect(leader.hold(never)).resolves.toBeUndefined();
});

test('a leader that offers its lease takes it back only if no other has had it', async () => {
  const { candidate } = await stage();
  const [leader, standby] = [candidate('a'), candidate('b')];
  await leader.acquire(never);
  expect(await leader.offer(20)).toBe(true);

  const passing = standby.acquire(never).then(() => standby.release());

  expect(await leader.offer(50_000)).toBe(false);
  await passing;
});
