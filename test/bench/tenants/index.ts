// One tenant sends lightly, alone and then beside another that floods the same shard.
import { fork } from 'node:child_process';
import { once } from 'node:events';
import type { Quota } from '../../../runtime/control/settings.ts';
import { Shard } from '../../support/shard.ts';
import { authOf, keysOf, tenant, user } from '../../support/tenants.ts';
import { isChosen, type Schedule, type Verdict } from '../schedule.ts';
import { type SendPlan, sendFor } from '../send-load.ts';
import { median, threeDigits, whole } from '../speed/figures.ts';
import { Tally } from '../tally.ts';
import type { Flood, Flooded } from './flood.ts';

export const title = 'Tenants on one shard (2 members that both flush, signed messages of 1 KiB)';

const LIGHT_PER_SECOND = 500;
const OVERLOAD = 10;
const MAX_SLOWDOWN = 2;
/** Of two floods, the one with fewer connections and sends in flight gets at least this share of the messages. */
const MIN_SHARE = 0.4;
/** The flood has this long to fill every queue before the light tenant is measured, and as long to empty them. */
const LEAD_MS = 1500;
const CONNECTIONS = 4;
/** These are for each connection. A producer of Java may have 65,535 asynchronous sends open, and gRPC allows 256. */
const IN_FLIGHT = { sends: 16_384, pulls: 32, 'gRPC sends': 256 };
const TWO_FLOODS = 'two floods of sends, with no quota';

interface Scene {
  readonly name: string;
  readonly kind: Flood['kind'];
  readonly quota?: Quota;
}

const SCENES: readonly Scene[] = [
  { name: 'beside a flood of sends, with no quota', kind: 'sends' },
  {
    name: 'beside a flood of sends, with a quota of 10 MiB/s',
    kind: 'sends',
    quota: { publishBytesPerSecond: 10 * 2 ** 20 },
  },
  { name: 'beside a flood of gRPC sends, with no quota', kind: 'gRPC sends' },
  { name: 'beside a flood of pulls, with no quota', kind: 'pulls' },
];

export async function* run(schedule: Schedule): AsyncIterable<Verdict> {
  for (const scene of SCENES) if (isChosen(schedule, scene.name)) yield await play(scene, schedule);
  if (isChosen(schedule, TWO_FLOODS)) yield await playTwoFloods(schedule);
}

const authWith = (quota?: Quota) =>
  authOf([tenant('light'), tenant('heavy')], [user('light/app'), user('heavy/app', { quota })]);

async function start() {
  const topics = ['light-orders', 'heavy-logs'].map((name) => ({ name, queues: 8 }));
  const shard = await Shard.start({ replicas: 2, settings: { auth: authWith(), topics } });
  const { remoting, messaging } = shard.master.ports;
  const common = { address: `127.0.0.1:${remoting}`, queues: 8, bodyBytes: 1024, inFlight: 1024 };
  return Object.assign(shard, {
    light: { ...common, credentials: keysOf('light/app'), topic: 'light-orders' },
    heavy: { ...common, credentials: keysOf('heavy/app'), topic: 'heavy-logs', connections: CONNECTIONS },
    flood: (kind: Flood['kind'], plan: SendPlan, durationMs: number, onStart?: () => void) =>
      flood({ kind, plan, durationMs, grpcPort: messaging! }, onStart),
  });
}

async function play({ name, kind, quota }: Scene, { rounds, roundMs, warmUpMs }: Schedule): Promise<Verdict> {
  await using shard = await start();
  const { light, heavy } = shard;
  const closedLoop = kind === 'sends' ? heavy : { ...heavy, inFlight: IN_FLIGHT[kind] };
  if (kind === 'pulls') await shard.flood('sends', heavy, 1000);
  await shard.flood(kind, closedLoop, warmUpMs);
  const capacity = (await shard.flood(kind, closedLoop, roundMs)).rate;
  const perSecond = (OVERLOAD * capacity) / CONNECTIONS;
  const plan = kind === 'sends' ? { ...heavy, perSecond, inFlight: IN_FLIGHT.sends } : closedLoop;
  shard.configure({ auth: authWith(quota) });
  const settleAndMeasure = () => sendLightly(light, LEAD_MS).then(() => sendLightly(light, roundMs));

  const measured = [];
  for (let round = 0; round < rounds; round++) {
    const alone = await settleAndMeasure();
    let beside: Promise<Latencies> | undefined;
    const flooded = await shard.flood(kind, plan, LEAD_MS + roundMs, () => (beside = settleAndMeasure()));
    measured.push({ alone, beside: await beside!, ...flooded });
  }
  return judge(`a light tenant ${name}`, capacity, measured);
}

async function playTwoFloods({ rounds, roundMs, warmUpMs }: Schedule): Promise<Verdict> {
  await using shard = await start();
  const large = { ...shard.heavy, connections: 16 };
  await shard.flood('sends', large, warmUpMs);
  const alone = (await shard.flood('sends', large, roundMs)).rate;
  const [shares, totals] = [Array<number>(), Array<number>()];
  for (let round = 0; round < rounds; round++) {
    const [one, other] = await Promise.all(
      [shard.light, large].map((plan) => shard.flood('sends', plan, LEAD_MS + roundMs)),
    );
    totals.push(one!.rate + other!.rate);
    shares.push(one!.rate / totals.at(-1)!);
  }
  const met = median(shares) >= MIN_SHARE;
  const percent = (share: number) => `${Math.floor(share * 100)}%`;
  return {
    met,
    lines: [
      TWO_FLOODS,
      `  1 connection beside 16 got ${percent(median(shares))} of the sends, target at least ${percent(MIN_SHARE)}${met ? '' : ' MISSED'}`,
      `  together they sent ${whole(median(totals))} messages/s, and the larger ${whole(alone)} by itself`,
    ],
  };
}

type Latencies = Awaited<ReturnType<typeof sendLightly>>;

/** Any refusal of these sends fails the run. */
async function sendLightly(plan: SendPlan, durationMs: number) {
  const tally = new Tally();
  await sendFor({ ...plan, perSecond: LIGHT_PER_SECOND }, durationMs, tally);
  const sorted = tally.latenciesMs.toSorted((a, b) => a - b);
  return { p50: sorted[sorted.length >> 1]!, p99: sorted[Math.floor(sorted.length * 0.99)]! };
}

async function flood(order: Flood, onStart?: () => void) {
  // It stands for clients on other machines, so it runs only while a processor would be idle.
  const idle = { execPath: 'chrt', execArgv: ['--idle', '0', process.execPath] };
  const child = fork(new URL('./flood.ts', import.meta.url), { ...idle, timeout: order.durationMs + 60_000 });
  const closed = once(child, 'close');
  let flooded: Flooded | undefined;
  child.on('message', (message) => (message === 'started' ? onStart?.() : (flooded = message as Flooded)));
  child.send(order);
  await closed;
  if (!flooded) throw new Error('the flood failed');
  return { refused: flooded.refused, rate: (flooded.count * 1000) / order.durationMs };
}

function judge(
  name: string,
  capacity: number,
  rounds: readonly { alone: Latencies; beside: Latencies; rate: number; refused: number }[],
): Verdict {
  const figures = (side: 'alone' | 'beside', figure: keyof Latencies) =>
    rounds.map((round) => round[side][figure]);
  const describe = (all: number[]) =>
    `${threeDigits(median(all))} ms (${threeDigits(Math.min(...all))} to ${threeDigits(Math.max(...all))})`;
  const slowdown = median(figures('beside', 'p99')) / median(figures('alone', 'p99'));
  const met = slowdown <= MAX_SLOWDOWN;
  return {
    met,
    lines: [
      name,
      ...(['alone', 'beside'] as const).map(
        (side) => `  ${side}: p50 ${describe(figures(side, 'p50'))}, p99 ${describe(figures(side, 'p99'))}`,
      ),
      `  the p99 is ${slowdown.toFixed(2)} times as long, target at most ${MAX_SLOWDOWN}${met ? '' : ' MISSED'}`,
      `  the flood moved ${whole(median(rounds.map(({ rate }) => rate)))} messages/s, and ${whole(capacity)} by itself; ` +
        `${whole(median(rounds.map(({ refused }) => refused)))} were refused in a round`,
    ],
  };
}
