import type { Socket } from 'node:net';
import { MessageChannel } from 'node:worker_threads';
import type { Logger } from 'pino';
import { backoffMs } from '../control/backoff.ts';
import type { Listener, PodConfig } from '../control/pod-config.ts';
import type { Settings, Sizes } from '../control/settings.ts';
import { CORE_THREAD_ID, type ThreadEvent } from '../io-thread/messages.ts';
import type { Limits } from '../metrics/cgroup.ts';
import { IoThread, type IoThreadListener } from './io-thread.ts';
import { coreTakesClients } from './rotation.ts';

const RESTART = { firstMs: 100, maxMs: 10_000 };
/** Crashes further apart than this do not add up to a longer backoff. */
const CRASH_MEMORY_MS = 30_000;

export interface IoPoolContext {
  readonly memberName: string;
  readonly log: Logger;
  readonly limits: () => Limits;
  readonly onEvent: (event: ThreadEvent) => void;
  /** This is called when the core's thread has gone, and with it everything that the pod shares. */
  readonly coreLost: (error: Error) => void;
}

/** Keeps the wanted number of IO threads running, and deals connections out among them. */
export class IoPool {
  readonly core: IoThread;
  readonly #context: IoPoolContext;
  readonly #coreStarted = Promise.withResolvers<void>();
  /** These threads, besides the core's, take new connections. */
  readonly #active = new Set<IoThread>();
  /** A socket cannot move once it is read, so these threads serve their connections until the last one closes. */
  readonly #retired = new Set<IoThread>();
  #config: PodConfig;
  #nextId = CORE_THREAD_ID + 1;
  #rotation: IoThread[] = [];
  #turn = 0;
  #crashes = 0;
  #crashedAt = -Infinity;
  #draining = false;

  readonly #listener: IoThreadListener = {
    onEvent: (thread, event) => this.#onEvent(thread, event),
    exited: (thread, error) => this.#exited(thread, error),
  };

  constructor(config: PodConfig, context: IoPoolContext) {
    this.#config = config;
    this.#context = context;
    const { memberName } = context;
    this.core = new IoThread(
      { threadId: CORE_THREAD_ID, memberName, config, limits: context.limits() },
      this.#listener,
    );
    this.#matchSize();
  }

  /** Resolves once sockets can be handed over. */
  get started(): Promise<void> {
    return this.#coreStarted.promise;
  }

  get config(): PodConfig {
    return this.#config;
  }

  /** Returns all the threads, including retired ones. */
  get threads(): IoThread[] {
    return [this.core, ...this.#active, ...this.#retired];
  }

  /** Returns the utilization of the threads that are not retired, the core's first. */
  takeUtilization(): number[] {
    const started = [this.core, ...this.#active].filter((thread) => thread.started);
    return started.map((thread) => thread.utilization.take());
  }

  handOver(socket: Socket, listener: Listener): void {
    if (listener === 'replication') return this.core.send({ type: 'adoptPeer', socket }, socket);
    this.#rotation[this.#turn]!.adopt(socket, listener);
    this.#turn = (this.#turn + 1) % this.#rotation.length;
  }

  configure(settings: Settings): void {
    this.#config = { ...this.#config, settings };
    for (const thread of this.threads) thread.send({ type: 'configure', settings });
  }

  resize(sizes: Sizes): void {
    this.#config = { ...this.#config, sizes };
    this.core.send({ type: 'resize', sizes });
    this.#matchSize();
  }

  async drain(): Promise<void> {
    this.#draining = true;
    await Promise.all(this.threads.map((thread) => thread.shutDown('drain')));
  }

  #matchSize(): void {
    if (this.#draining) return;
    const wanted = this.#config.sizes.ioThreads - 1;
    for (const thread of [...this.#active].slice(wanted)) {
      this.#active.delete(thread);
      this.#retired.add(thread);
    }
    while (this.#active.size < wanted) {
      // Taking retired threads back bounds their number, however long their connections live.
      const [thread = this.#startThread()] = this.#retired;
      this.#retired.delete(thread);
      this.#active.add(thread);
    }
    this.#updateRotation();
  }

  #startThread(): IoThread {
    const threadId = this.#nextId++;
    const { port1: port, port2: corePort } = new MessageChannel();
    this.core.send({ type: 'attach', threadId, port }, port);
    const { memberName, limits } = this.#context;
    const data = { threadId, memberName, config: this.#config, limits: limits(), corePort };
    return new IoThread(data, this.#listener);
  }

  /** The newest thread gets the next connection. The core's thread comes last, since it has other work. */
  #updateRotation(): void {
    const before = this.#rotation;
    const after = [...this.#active].filter((thread) => thread.started).reverse();
    if (coreTakesClients(this.#config.workload.kind, after.length)) after.push(this.core);
    if (after.length === before.length && after.every((thread) => before.includes(thread))) return;
    this.#rotation = after;
    this.#turn = 0;
    const hasGrown = after.some((thread) => !before.includes(thread));
    for (const thread of before) if (hasGrown || !after.includes(thread)) thread.send({ type: 'rebalance' });
  }

  #onEvent(thread: IoThread, event: ThreadEvent): void {
    if (event.type === 'started') {
      this.#context.log.info({ ioThread: thread.id }, 'an IO thread started');
      this.#updateRotation();
      if (thread === this.core) this.#coreStarted.resolve();
    }
    if (thread.isIdle && this.#retired.delete(thread)) {
      this.#context.log.info({ ioThread: thread.id }, 'a retired IO thread has no connections left');
      thread.terminate();
    }
    this.#context.onEvent(event);
  }

  #exited(thread: IoThread, error: Error): void {
    if (thread === this.core) return this.#context.coreLost(error);
    if (!this.#active.delete(thread) && !this.#retired.delete(thread)) return;
    const now = performance.now();
    this.#crashes = now - this.#crashedAt < CRASH_MEMORY_MS ? this.#crashes + 1 : 1;
    this.#crashedAt = now;
    this.#context.log.error({ ioThread: thread.id, err: error }, 'an IO thread failed, with its connections');
    this.#updateRotation();
    setTimeout(() => this.#matchSize(), backoffMs(RESTART, this.#crashes));
  }
}
