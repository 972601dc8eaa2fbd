import type { Socket } from 'node:net';
import { type ResourceLimits, type Transferable, Worker } from 'node:worker_threads';
import type { Listener } from '../control/pod-config.ts';
import type { Command, IoThreadData, ShutdownStep, ThreadEvent } from '../io-thread/messages.ts';
import type { Traffic } from '../metrics/samples.ts';
import { UtilizationMeter } from '../metrics/utilization.ts';

const SCRIPT = new URL('../io-thread/main.js', import.meta.url);
/** A broker's bytes are in buffers, and a larger young generation would take memory and save it no time. */
const MAX_YOUNG_MB = { RpcCluster: 48, BrokerCluster: 24 };

/** A service's IO thread takes only these from NODE_OPTIONS. */
const SERVER_OPTIONS = /--(max-http-header-size[= ]+\d+|tls-m(in|ax)-v1\.\d)/g;

export interface IoThreadListener {
  onEvent(thread: IoThread, event: ThreadEvent): void;
  exited(thread: IoThread, error: Error): void;
}

/** This is the supervisor's handle on one IO thread. */
export class IoThread {
  readonly id: number;
  readonly utilization: UtilizationMeter;
  started = false;
  /** The traffic is that of the thread's last sample. */
  traffic: Traffic | undefined;
  /** This is true if the thread's last sample showed no connection, and no socket has been sent to it since. */
  isIdle = true;

  readonly #worker: Worker;
  #socketsSent = 0;
  #finishStep: { step: ShutdownStep; resolve: () => void } | undefined;

  constructor(data: IoThreadData, listener: IoThreadListener) {
    this.id = data.threadId;
    const transferList = data.corePort ? [data.corePort] : [];
    // Only a service has preloads that are meant for other threads.
    const nodeOptions = data.config.workload.kind === 'RpcCluster' ? process.env.NODE_OPTIONS : undefined;
    this.#worker = new Worker(SCRIPT, {
      name: `io-${this.id}`,
      workerData: { ...data, nodeOptions } satisfies IoThreadData,
      env: nodeOptions
        ? { ...process.env, NODE_OPTIONS: nodeOptions.match(SERVER_OPTIONS)?.join(' ') ?? '' }
        : undefined,
      transferList,
      resourceLimits: heapLimits(data),
    });
    this.utilization = new UtilizationMeter(this.#worker);

    let failure: Error | undefined;
    this.#worker.on('message', (event: ThreadEvent) => {
      this.#note(event);
      listener.onEvent(this, event);
    });
    this.#worker.on('error', (error: Error) => (failure = error));
    this.#worker.on('exit', (code) => {
      this.#finishStep?.resolve();
      listener.exited(this, failure ?? new Error(`the thread exited with code ${code}`));
    });
  }

  send(command: Command, ...transferred: Transferable[]): void {
    this.#worker.postMessage(command, transferred);
  }

  adopt(socket: Socket, listener: Listener): void {
    this.#socketsSent++;
    this.isIdle = false;
    this.send({ type: 'adopt', socket, listener }, socket);
  }

  /** Resolves when the thread has finished the step, or exited. */
  shutDown(step: ShutdownStep): Promise<void> {
    this.send({ type: 'shutDown', step });
    return new Promise((resolve) => (this.#finishStep = { step, resolve }));
  }

  terminate(): void {
    void this.#worker.terminate();
  }

  #note(event: ThreadEvent): void {
    if (event.type === 'started') {
      this.started = true;
      // The time spent loading code is discarded, since it says nothing about load.
      this.utilization.take();
    } else if (event.type === 'threadSample') {
      this.traffic = event.sample.traffic;
      this.isIdle = this.traffic.connections === 0 && event.sample.adopted === this.#socketsSent;
    } else if (event.type === 'finished' && event.step === this.#finishStep?.step) {
      this.#finishStep.resolve();
    }
  }
}

/** V8 would size each thread's young generation as if it had the container to itself. */
function heapLimits({ config, limits: { memoryBytes = Infinity } }: IoThreadData): ResourceLimits {
  const affordableMb = Math.max(3, memoryBytes / 2 ** 20 / 20);
  return { maxYoungGenerationSizeMb: Math.min(MAX_YOUNG_MB[config.workload.kind], affordableMb) };
}
