// The story of both demos, told against the resources in examples/. Every figure in it is measured as it runs.
import { setTimeout } from 'node:timers/promises';
import { call, startCallLoad } from '../support/call-load.ts';
import type { AnyStatus } from '../support/dev.ts';
import { SendLoad, type Target, readBack } from '../support/send-load.ts';

const CALLERS = 200;
const WAIT_MS = 200;
const STEP_LIMIT_MS = 90_000;

export interface Stage {
  /** Of the RpcCluster `hello`. */
  rpcUrl: string;
  /** The topic `orders` of the BrokerCluster `events`. */
  target: Target;
  status: (name: 'hello' | 'events') => Promise<AnyStatus>;
  killMaster: (member: string) => Promise<unknown>;
}

const whole = (count: number) => Math.round(count).toLocaleString('en-US');

export function heading(text: string) {
  console.log(`\n== ${text}`);
}

/** Sets the exit code if a message was lost. */
export async function tellStory(stage: Stage) {
  heading('Load on both clusters');
  console.log(`add({ a: 2, b: 3 }) = ${String(await call(stage.rpcUrl, 'add', { a: 2, b: 3 }))}`);
  await using sends = await SendLoad.start(stage.target, 16);
  console.log('events: 16 sends at a time to the topic orders, each flushed by a quorum of the members');
  await showTuning(stage);
  await showFailover(stage, sends);

  heading('Read back every acknowledged message');
  const { read, lost } = await readBack(stage.target, sends.acknowledged);
  console.log(`acknowledged: ${whole(sends.acknowledged.length)}`);
  console.log(`read back:    ${whole(read)} (sends that got no answer may be stored too)`);
  console.log(`lost:         ${lost.length}`);
  console.log(`outage:       ${whole(sends.longestGapMs)} ms (the longest time with no acknowledgement)`);
  if (lost.length > 0) process.exitCode = 1;
}

async function showTuning({ rpcUrl, status }: Stage) {
  const before = (await status('hello')).tuning!;
  await using calls = startCallLoad(rpcUrl, 'slow', { ms: WAIT_MS }, CALLERS);
  console.log(`hello: ${CALLERS} callers of a method that waits ${WAIT_MS} ms`);

  heading('The tuner sizes the handlers');
  console.log(`before: ${before.handlers} handlers in each pod`);
  const after = await until('the tuner to raise the handlers', async () => {
    const { tuning } = await status('hello');
    return tuning!.handlers > before.handlers && tuning;
  });
  console.log(`after:  ${after.handlers} handlers in each pod, with no restart`);
  console.log(`why:    ${after.reason}`);
  const { completed } = calls.counts;
  const startedMs = performance.now();
  await until('more calls', () => calls.counts.completed >= completed + 10 * CALLERS);
  const perSecond = ((calls.counts.completed - completed) * 1000) / (performance.now() - startedMs);
  console.log(
    `now:    ${whole(perSecond)} calls/s, of the ${whole((CALLERS * 1000) / WAIT_MS)} that the callers could make`,
  );
}

async function showFailover({ status, killMaster }: Stage, sends: SendLoad) {
  const shard = async () => (await status('events')).shards![0]!;
  await sends.acknowledgeMore(1000);
  const before = await shard();

  heading("Kill the broker's master mid-stream");
  console.log(`epoch ${before.epoch}: master ${before.master} at ${before.address}; killing it`);
  await killMaster(before.master!);
  const after = await until('a new master', async () => {
    const now = await shard();
    return now.epoch > before.epoch && now.master !== undefined && now;
  });
  console.log(`epoch ${after.epoch}: master ${after.master} at ${after.address}`);
  await sends.acknowledgeMore(1000);
  await until(
    'the killed member to rejoin',
    async () => (await shard()).inSync.length === before.inSync.length,
  );
  console.log(`${before.master} is back in sync`);
  await sends.stop();
}

async function until<Value>(what: string, find: () => Value | Promise<Value>) {
  for (const limit = AbortSignal.timeout(STEP_LIMIT_MS); !limit.aborted; await setTimeout(100)) {
    const value = await find();
    if (value) return value as Exclude<NonNullable<Awaited<Value>>, false>;
  }
  throw new Error(`gave up waiting for ${what}`);
}
