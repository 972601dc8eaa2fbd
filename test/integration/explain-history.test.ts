import { test } from 'vitest';
import { startCallLoad } from '../support/call-load.ts';
import { type Dev, sluice, startDev } from '../support/dev.ts';
import { brokerCluster, rpcCluster, topic } from '../support/resources.ts';
import { SendLoad } from '../support/send-load.ts';

/** Each poll starts the CLI. */
const POLL = { interval: 500 };
const inline = `
  export const pay = () => { throw new Error('the bank is closed'); };
  export const browse = () => new Promise((done) => setTimeout(done, 120));
  export const die = () => process.exit(1);`;

function cliOf(dev: Dev, name: string) {
  const explain = (...args: string[]) => sluice(['explain', name, '--data-dir', dev.dataDir, ...args]);
  const history = async () => JSON.parse((await explain('--since', '1h', '-o', 'json')).stdout || '{}');
  return { explain, history };
}

test.concurrent(
  'a fault that has passed is explained after the only member is killed',
  async ({ expect }) => {
    await using dev = await startDev({
      manifests: [rpcCluster('shop', { replicas: 1, module: { inline } })],
    });
    const { explain, history } = cliOf(dev, 'shop');
    const { http } = await dev.endpoints('shop');
    await using _browsing = startCallLoad(http, 'browse', {}, 40);
    await using paying = startCallLoad(http, 'pay', {}, 1);
    const faultyPoint = async () =>
      (await history()).points?.find(
        ({ findings, slowCalls, tuning }) =>
          findings.some(({ cause }) => cause === 'Errors') && slowCalls.length > 0 && tuning.changes,
      );
    await expect.poll(faultyPoint, POLL).toBeDefined();
    const { fromMs, toMs } = await faultyPoint();
    const during = new Date((fromMs + toMs) / 2).toISOString();
    await paying.stop();
    await sluice(['reload', 'shop', '--data-dir', dev.dataDir]);
    const [{ name, pid }] = await dev.ps('shop');
    process.kill(pid, 'SIGKILL');

    await expect
      .poll(async () => (await history()).causes?.find(({ method }) => method === 'pay'), POLL)
      .toMatchObject({ members: [name], hasEnded: true });

    const [then, timeline, tooEarly] = await Promise.all([
      explain('--at', during),
      explain('--since', '10m'),
      explain('--at', '30m'),
    ]);
    expect(then.stdout).toMatch(/^pay +[\d.]+ [^]*^browse +shop-rpc-0 [^]*^(Cause|Also): .*pay/m);
    expect(timeline.stdout).toMatch(/^Cause: Errors, from [\d:]+( or earlier)? to [\d:]+, on shop-rpc-0$/m);
    expect(timeline.stdout).toMatch(/Resized +(Raised|Set) .*handlers/);
    expect(timeline.stdout).toMatch(
      /Reloaded +shop-rpc-0[^]*MemberLost +shop-rpc-0 [^]*MemberStarted +shop-rpc-0 started again/,
    );
    expect(tooEarly).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/no history of .*; it has from /),
    });
  },
);

test.concurrent(
  "a broker's history has its sends, and the failover from a killed master",
  async ({ expect }) => {
    const manifests = [brokerCluster('events'), topic('orders', { clusterRef: { name: 'events' } })];
    await using dev = await startDev({ manifests });
    const { explain, history } = cliOf(dev, 'events');
    const { nameServer } = await dev.endpoints('events');
    const credentials = await dev.credentials('events');
    await using load = await SendLoad.start({ nameServer, credentials, topic: 'orders' }, 1);
    await load.acknowledgeMore(100);
    await load.stop();
    const hasSends = async () =>
      (await history()).points?.some(({ methods }) =>
        methods.some((it) => it.name === 'send' && it.completed > 0),
      );
    // What a member has not reported yet is lost with it.
    await expect.poll(hasSends, POLL).toBe(true);
    const master = (await dev.ps('events')).find(({ role }) => role === 'master');

    process.kill(master.pid, 'SIGKILL');

    for (const event of [
      /MasterElected .* in epoch 2/,
      /started again/,
      new RegExp(`MemberLost +${master.name} `),
    ])
      await expect.poll(async () => (await explain('--since', '5m')).stdout, POLL).toMatch(event);
    expect(await hasSends()).toBe(true);
    expect((await history()).points.flatMap(({ stages }) => stages.map(({ stage }) => stage))).toContain(
      'flush',
    );
  },
);
