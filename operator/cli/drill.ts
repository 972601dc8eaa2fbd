import { randomBytes } from 'node:crypto';
import { setTimeout } from 'node:timers/promises';
import { ReadMessages } from '../../runtime/control/message-commands.ts';
import { findCondition } from '../api/status.ts';
import { UserError } from '../platform/errors.ts';
import type { CommandChannel } from './command-channel.ts';
import { confirm } from './confirm.ts';
import { type Attempt, judgeDrill } from './drill-report.ts';
import { Members } from './members.ts';
import { show, table, warn } from './output.ts';
import type { ReadOptions } from './resources.ts';
import { stopSignal } from './signals.ts';

/** The drill makes this many sends before it crashes the master, and then `RECOVERED_SENDS` more. */
const WARM_UP_SENDS = 200;
const RECOVERED_SENDS = 500;
const OUTAGE_LIMIT_MS = 120_000;
const RETRY_MS = 20;

export interface DrillOptions extends ReadOptions {
  readonly shard?: string;
  readonly yes?: boolean;
}

export async function drill(name: string, options: DrillOptions): Promise<void> {
  const members = await Members.find(name, options, 'BrokerCluster');
  const shard = members.shard(options.shard);
  const master = members.masterOf(shard.name);
  const witness = members
    .reachable()
    .find((member) => member !== master && shard.inSync.includes(member.name));
  if (!witness || findCondition(members.resource.status, 'Ready')?.status !== 'True')
    throw new UserError(`a drill needs the cluster Ready, and a second member of ${shard.name} in sync`);
  await confirm(`End the process of ${master.name}, the master of ${shard.name}, as a crash would?`, options);

  const topic = `sluice-drill-${randomBytes(4).toString('hex')}`;
  using channel = await members.connect(witness);
  using toMaster = await members.connect(master);
  await channel.command({ name: 'scratchTopic', topic, exists: true });
  try {
    warn(`sending to ${topic}, and crashing ${master.name}`);
    const attempts = await sendThroughCrash(channel, topic, () => toMaster.command({ name: 'crash' }));
    const report = judgeDrill(attempts, await readNumbers(channel, topic));
    await members.waitUntil('the new master', OUTAGE_LIMIT_MS, () => {
      const now = members.shard(shard.name);
      return now.epoch > shard.epoch && now.master !== undefined;
    });
    const whole = {
      shard: shard.name,
      removed: master.name,
      master: members.shard(shard.name).master,
      ...report,
    };
    show(options, whole, ({ outageMs, ...rest }) =>
      table([...Object.entries(rest), ['outage', `${outageMs} ms`]]),
    );
    if (report.lost > 0) throw new UserError(`${report.lost} acknowledged messages were lost`);
  } finally {
    await channel
      .command({ name: 'scratchTopic', topic, exists: false })
      .catch(() => warn(`the topic ${topic} is left; mqadmin deleteTopic removes it`));
  }
}

/** Sends one message at a time and repeats each until it is acknowledged, as an ordered producer does. */
async function sendThroughCrash(
  channel: CommandChannel,
  topic: string,
  crash: () => Promise<unknown>,
): Promise<Attempt[]> {
  const attempts: Attempt[] = [];
  const interrupted = stopSignal();
  let [crashed, lastNumber] = [Promise.resolve(), Infinity];
  for (let number = 0, lastMs = performance.now(); number < lastNumber;) {
    if (interrupted.aborted) throw new UserError('the drill was interrupted');
    const bodiesBase64 = [btoa(String(number))];
    const failure = await channel
      .command({ name: 'send', topic, queueId: 0, bodiesBase64, properties: {} })
      .then(
        () => undefined,
        (error: Error) => error,
      );
    attempts.push({ number, isAcknowledged: !failure, atMs: performance.now() });
    if (!failure) [number, lastMs] = [number + 1, performance.now()];
    else if (performance.now() - lastMs < OUTAGE_LIMIT_MS) await setTimeout(RETRY_MS);
    else throw new UserError(`no send was acknowledged for ${OUTAGE_LIMIT_MS / 1000} s: ${failure.message}`);
    // The master never answers the crash command, so the closing of its connection ends the wait.
    if (!failure && number === WARM_UP_SENDS)
      crashed = crash()
        .catch(() => undefined)
        .then(() => void (lastNumber = number + RECOVERED_SENDS));
  }
  await crashed;
  return attempts;
}

async function readNumbers(channel: CommandChannel, topic: string): Promise<number[]> {
  const numbers: number[] = [];
  for (;;) {
    const answer = await channel.command({
      name: 'read',
      topic,
      offsets: [numbers.length],
      tags: '*',
      waitMs: 0,
    });
    const { messages } = ReadMessages.parse(answer);
    if (messages.length === 0) return numbers;
    numbers.push(...messages.map(({ bodyBase64 }) => Number(atob(bodyBase64))));
  }
}
