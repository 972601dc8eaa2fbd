// Steady sends that remember what was acknowledged, and the read-back that checks it.
import { randomUUID } from 'node:crypto';
import { EventEmitter, once } from 'node:events';
import { setTimeout } from 'node:timers/promises';
import { type ClientKeys, dial, RemotingClient } from './remoting-client.ts';

const DIAL_TIMEOUT_MS = 2000;
const MAX_DIALS = 15;

/** As a stock producer's. */
const SEND_TIMEOUT_MS = 3000;
const RETRY_PAUSE_MS = 20;
const LOAD_LIMIT_MS = 300_000;

export interface Target {
  /** `host:port` */
  nameServer: string;
  credentials?: ClientKeys;
  topic: string;
}

export class SendLoad extends EventEmitter<{ acknowledged: [] }> {
  readonly acknowledged: string[] = [];
  failures = 0;
  /** The longest time with no acknowledgement. */
  longestGapMs = 0;
  readonly #target: Target;
  readonly #route: { address: string; writeQueueNums: number };
  readonly #stopped = new AbortController();
  readonly #signal = AbortSignal.any([this.#stopped.signal, AbortSignal.timeout(LOAD_LIMIT_MS)]);
  readonly #prefix = randomUUID().slice(0, 8);
  readonly #senders: Promise<void>[];
  #client: Promise<RemotingClient> | undefined;
  #sent = 0;
  #lastAcknowledgedMs = Infinity;

  /** The route is looked up once: the load depends on the shard's address staying the same. */
  static async start(target: Target, inFlight = 32) {
    using lookup = await RemotingClient.connect(target.nameServer);
    return new SendLoad(target, await lookup.route(target.topic), inFlight);
  }

  constructor(target: Target, route: { address: string; writeQueueNums: number }, inFlight: number) {
    super();
    this.#target = target;
    this.#route = route;
    this.#senders = Array.from({ length: inFlight }, () => this.#keepSending());
  }

  /** Resolves once this many more messages are acknowledged. */
  async acknowledgeMore(count: number) {
    const goal = this.acknowledged.length + count;
    while (this.acknowledged.length < goal) await once(this, 'acknowledged', { signal: this.#signal });
  }

  async stop() {
    this.#stopped.abort();
    await Promise.all(this.#senders);
    (await this.#client?.catch(() => undefined))?.socket.destroy();
  }

  [Symbol.asyncDispose]() {
    return this.stop();
  }

  async #keepSending() {
    const { address, writeQueueNums } = this.#route;
    const { credentials, topic } = this.#target;
    while (!this.#signal.aborted) {
      const body = `${this.#prefix}-${this.#sent++}`;
      const queueId = this.#sent % writeQueueNums;
      const connecting = (this.#client ??= RemotingClient.connect(address, {
        credentials,
        timeoutMs: SEND_TIMEOUT_MS,
      }));
      const client = await connecting.catch(() => undefined);
      const response = await client?.send(topic, queueId, body).catch(() => void client.socket.destroy());
      if (!response && this.#client === connecting) this.#client = undefined;
      if (response?.code === 0) {
        this.#note(body);
      } else {
        this.failures++;
        await setTimeout(RETRY_PAUSE_MS);
      }
    }
  }

  #note(body: string) {
    const nowMs = performance.now();
    this.longestGapMs = Math.max(this.longestGapMs, nowMs - this.#lastAcknowledgedMs);
    this.#lastAcknowledgedMs = nowMs;
    this.acknowledged.push(body);
    this.emit('acknowledged');
  }
}

/** Reads the whole topic, and tells which of the acknowledged bodies are not in it. */
export async function readBack({ nameServer, credentials, topic }: Target, acknowledged: readonly string[]) {
  using lookup = new RemotingClient(await dialPatiently(nameServer), {});
  const { address, readQueueNums } = await lookup.route(topic);
  using client = new RemotingClient(await dialPatiently(address), { credentials });
  const queues = Array.from({ length: readQueueNums }, (_, queueId) => client.readQueue(topic, queueId));
  const bodies = (await Promise.all(queues)).flat();
  const found = new Set(bodies);
  return {
    read: bodies.length,
    duplicates: bodies.length - found.size,
    lost: acknowledged.filter((body) => !found.has(body)),
  };
}

/** Just after a pod is deleted, its Service may still lead a connection to the pod's address, where nothing answers. */
async function dialPatiently(address: string) {
  for (let tries = 1; ; tries++) {
    try {
      return await dial(address, DIAL_TIMEOUT_MS);
    } catch (error) {
      if (tries === MAX_DIALS) throw error;
    }
  }
}
