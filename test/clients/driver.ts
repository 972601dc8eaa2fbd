// Talks to a driver: a process that holds a stock client, takes JSON lines and answers with JSON lines.
import { spawn } from 'node:child_process';
import { createWriteStream } from 'node:fs';
import { mkdir, mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';

const LOGS = join(import.meta.dirname, '../../build/client-logs');

export interface Keys {
  accessKey: string;
  secretKey: string;
}

export interface Queue {
  brokerName: string;
  queueId: number;
}

export interface Draft {
  body: string;
  tag?: string;
  key?: string;
  /** A transaction ends as `local` says and a check-back as `check` does: commit, rollback or unknown. */
  properties?: Record<string, string>;
  messageGroup?: string;
  delayLevel?: number;
  deliverAt?: number;
}

export interface Sent {
  /** The unique key. Those of a batch are joined by commas. */
  id: string;
  offsetId: string;
  queue: Queue;
  queueOffset: number;
}

export interface Received {
  id: string;
  topic: string;
  body: string;
  properties: Record<string, string>;
  queue: Queue;
  queueOffset: number;
  reconsumeTimes: number;
  storeSize: number;
  /** When the application got it. */
  at: number;
}

interface ClientOptions {
  group: string;
  keys?: Keys;
  tls?: boolean;
  trace?: boolean;
}

export interface ProducerOptions extends ClientOptions {
  /** For the SDKs, which name it at their start. */
  topic?: string;
  transactional?: boolean;
  /** The client's own send timeout, in place of a longer one. */
  impatient?: boolean;
}

export interface SendOptions {
  mode?: 'sync' | 'async' | 'oneway' | 'batch' | 'transaction';
  queue?: Queue;
}

export interface ConsumerOptions extends ClientOptions {
  topic: string;
  /** An ordered consumer claims every queue, whoever else is in its group. */
  kind?: 'push' | 'lite' | 'ordered' | 'simple';
  tags?: string;
  sql?: string;
  /** Answers each request with its body in capitals. */
  replying?: boolean;
  broadcast?: boolean;
  from?: 'first' | 'last' | 'time';
  /** yyyyMMddHHmmss in UTC. */
  timestamp?: string;
  /** Fails every message, asks for it again after 1 s, and gives it up after `retryLimit` retries. */
  failing?: boolean;
  /** Left out, it is 2. With -1 the client has its default. */
  retryLimit?: number;
}

/** These lists grow while a producer or consumer runs. */
interface Events {
  received: Received[];
  /** The transactions that a broker asked about. */
  checked: Pick<Received, 'topic' | 'body' | 'at'>[];
  /** A topic for each time that an ordered consumer claimed its queues. */
  claimed: string[];
}

/** The command line of a driver that keeps its files in `home`. */
export type Command = (home: string) => Promise<string[]>;
export type Driver = Awaited<ReturnType<typeof startDriver>>;
export type Producer = Awaited<ReturnType<Driver['producer']>>;
export type Consumer = Awaited<ReturnType<Driver['consumer']>>;

let lastId = 0;

/** What it prints to standard error goes to build/client-logs/`label`.log. */
export async function startDriver(
  label: string,
  command: Command,
  common: { nameServer: string; keys: Keys },
) {
  const home = await mkdtemp(join(tmpdir(), 'sluice-client-'));
  const log = join(LOGS, `${label.replaceAll(/[^\w.]+/g, '-')}.log`);
  await mkdir(LOGS, { recursive: true });
  const [program, ...args] = await command(home);
  const child = spawn(program!, args, { cwd: home, env: { ...process.env, HOME: home, TZ: 'UTC' } });
  child.stderr.pipe(createWriteStream(log));
  // A write to a driver that has ended fails its call, through `ended`.
  child.stdin.on('error', () => {});
  const ended = new Promise((resolve) => child.once('close', resolve).once('error', resolve));

  const waiting = new Map<number, PromiseWithResolvers<unknown>>();
  const events = new Map<string, Events>();
  createInterface({ input: child.stdout }).on('line', (line) => {
    const { id, result, error, name, event, value } = JSON.parse(line);
    if (event) events.get(name)![event as keyof Events].push(value);
    else if (error) waiting.get(id)!.reject(new Error(error));
    else waiting.get(id)!.resolve(result);
    waiting.delete(id);
  });

  function call<Result>(op: string, fields: object) {
    const id = ++lastId;
    const answer = Promise.withResolvers<unknown>();
    waiting.set(id, answer);
    void ended.then((how) => answer.reject(new Error(`${label} ended with ${String(how)}; see ${log}`)));
    child.stdin.write(`${JSON.stringify({ id, op, ...common, ...fields })}\n`);
    return answer.promise as Promise<Result>;
  }

  async function open(op: 'producer' | 'consumer', options: ClientOptions) {
    const name = `${op}-${++lastId}`;
    const lists: Events = { received: [], checked: [], claimed: [] };
    events.set(name, lists);
    await call(op, { name, ...options });
    let stopped: Promise<void> | undefined;
    const stop = () => (stopped ??= call('stop', { name }));
    return { name, ...lists, stop, [Symbol.asyncDispose]: stop };
  }

  async function stop() {
    child.stdin.end();
    await ended;
    await rm(home, { recursive: true, force: true, maxRetries: 5 });
  }

  return {
    call,
    async producer(options: ProducerOptions) {
      const producer = await open('producer', options);
      const { name } = producer;
      return {
        ...producer,
        send: (topic: string, drafts: Draft | Draft[], how: SendOptions = {}) =>
          call<Sent>('send', { name, topic, messages: [drafts].flat(), mode: 'sync', ...how }),
        request: (topic: string, draft: Draft) =>
          call<string>('send', { name, topic, messages: [draft], mode: 'request' }),
        /** An id is a unique key or an offset id. */
        find: (topic: string, by: 'key' | 'id', value: string) =>
          call<Received[]>('find', { name, topic, by, value }),
      };
    },
    async consumer(options: ConsumerOptions) {
      const consumer = await open('consumer', {
        kind: 'push',
        tags: '*',
        from: 'first',
        retryLimit: 2,
        ...options,
      });
      return { ...consumer, bodies: () => consumer.received.map((it) => it.body).toSorted() };
    },
    /** Pulls the one message at this offset. */
    read: (options: { group: string; topic: string; queue: Queue; offset: number }) =>
      call<Received[]>('read', { name: `reader-${++lastId}`, ...options }),
    stop,
    [Symbol.asyncDispose]: stop,
  };
}
