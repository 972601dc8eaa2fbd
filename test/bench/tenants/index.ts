// One tenant sends lightly, alone and then beside another that floods the same shard.
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { setTimeout } from 'node:timers/promises';
import type { Quota } from '../../../runtime/control/settings.ts';
import { Shard } from '../../support/shard.ts';
import { authOf, keysOf, tenant, user } from '../../support/tenants.ts';
import { isChosen, type Schedule, type Verdict } from '../schedule.ts';
import { type SendPlan, sendFor } from '../send-load.ts';
import { median, threeDigits, whole } from '../speed/figures.ts';
import { Tally } from '../tally.ts';
import type { Flood, Flooded } from './flood.ts';

export const title = 'A light tenant beside a flood (2 members that both flush, signed sends of 1 KiB)';

const LIGHT_PER_SECOND = 500;
const OVERLOAD = 10;
const MAX_SLOWDOWN = 2;
/** The flood has this long to fill every queue before the light tenant is measured. */
const LEAD_MS = 1000;
/** A producer of Java may have this many asynchronous sends open. */
const OPEN_SENDS = 65_535;
const CONNECTIONS = 4;

interface Scene {
  readonly name: string;
  readonly kind: Flood['kind'];
  readonly quota?: Quota;
}

const SCENES: readonly Scene[] = [
  { name: 'a flood of sends, with no quota', kind: 'sends' },
  {
    name: 'a flood of sends, with a quota of 10 MiB/s',
    kind: 'sends',
    quota: { publishBytesPerSecond: 10 * 2 ** 20 },
  },
  { name: 'a flood of pulls, with no quota', kind: 'pulls' },
];

export async function* run(schedule: Schedule): AsyncIterable<Verdict> {
  for (const scene of SCENES) if (isChosen(schedule, scene.name)) yield await play(scene, schedule);
}

async function play({ name, kind, quota }: Scene, { rounds, roundMs, warmUpMs }: Schedule): Promise<Verdict> {
  const authWith = (quota?: Quota) =>
    authOf([tenant('light'), tenant('heavy')], [user('light/app'), user('heavy/app', { quota })]);
  const topics = ['light-orders', 'heavy-logs'].map((name) => ({ name, queues: 8 }));
  await using shard = await Shard.start({ replicas: 2, settings: { auth: authWith(), topics } });
  const common = { address: `127.0.0.1:${shard.master.ports.remoting}`, queues: 8, bodyBytes: 1024 };
  const light = { ...common, credentials: keysOf('light/app'), topic: 'light-orders', inFlight: 4096 };
  const heavy = {
    ...common,
    credentials: keysOf('heavy/app'),
    topic: 'heavy-logs',
    connections: CONNECTIONS,
  };

  const closedLoop = { ...heavy, inFlight: kind === 'sends' ? 1024 : 32 };
  await flood({
    kind: 'sends',
    plan: { ...heavy, inFlight: 256 },
    durationMs: kind === 'sends' ? warmUpMs : 1000,
  });
  const capacity = ((await flood({ kind, plan: closedLoop, durationMs: roundMs })).count * 1000) / roundMs;
  const perSecond = (OVERLOAD * capacity) / CONNECTIONS;
  const plan = kind === 'sends' ? { ...heavy, perSecond, inFlight: OPEN_SENDS >> 2 } : closedLoop;
  shard.configure({ auth: authWith(quota) });

  const measured = [];
  for (let round = 0; round < rounds; round++) {
    await sendLightly(light, LEAD_MS * 2);
    const alone = await sendLightly(light, roundMs);
    const durationMs = LEAD_MS + roundMs;
    let beside: Promise<Latencies> | undefined;
    const flooded = await flood({ kind, plan, durationMs }, () => {
      beside = Promise.all([sendLightly(light, LEAD_MS), setTimeout(LEAD_MS)]).then(() =>
        sendLightly(light, roundMs),
      );
    });
    measured.push({ alone, beside: await beside!, ...flooded, rate: (flooded.count * 1000) / durationMs });
  }
  return judge(name, capacity, measured);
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
  const child = fork(new URL('./flood.ts', import.meta.url), { timeout: order.durationMs + 60_000 });
  const exited = once(child, 'exit');
  let flooded: Flooded | undefined;
  child.on('message', (message) => (message === 'started' ? onStart?.() : (flooded = message as Flooded)));
  child.send(order);
  await exited;
  if (!flooded) throw new Error('the flood failed');
  return flooded;
}

function judge(
  name: string,
  capacity: number,
  rounds: readonly { alone: Latencies; beside: Latencies; rate: number; refused: number }[],
): Verdict {
  const describe = (side: 'alone' | 'beside') =>
    (['p50', 'p99'] as const)
      .map((figure) => rounds.map((round) => round[side][figure]))
      .map(
        (all) =>
          `${threeDigits(median(all))} ms (${threeDigits(Math.min(...all))} to ${threeDigits(Math.max(...all))})`,
      )
      .join(', p99 ');
  const slowdown =
    median(rounds.map(({ beside }) => beside.p99)) / median(rounds.map(({ alone }) => alone.p99));
  const met = slowdown <= MAX_SLOWDOWN;
  return {
    met,
    lines: [
      name,
      `  alone:  p50 ${describe('alone')}`,
      `  beside: p50 ${describe('beside')}`,
      `  the p99 is ${slowdown.toFixed(2)} times as long, target at most ${MAX_SLOWDOWN}${met ? '' : ' MISSED'}`,
      `  the flood moved ${whole(median(rounds.map(({ rate }) => rate)))} messages/s, and ${whole(capacity)} by itself; ` +
        `${whole(median(rounds.map(({ refused }) => refused)))} were refused in a round`,
    ],
  };
}
