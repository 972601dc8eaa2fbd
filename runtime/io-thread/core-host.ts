import type { MessagePort } from 'node:worker_threads';
import type { Command as OperatorCommand } from '../control/messages.ts';
import { REPORT_INTERVAL_MS } from '../control/report.ts';
import type { Settings, Sizes } from '../control/settings.ts';
import { Scheduler } from '../scheduler/scheduler.ts';
import type { ChildExit, Core, Spawn, ThreadContext } from '../io/service.ts';
import { type Command, CORE_THREAD_ID, type ThreadEvent } from './messages.ts';
import type { HostedCore, Service } from './services.ts';
import { TurnBatch } from '../io/turn-batch.ts';
import { turnBudget } from '../io/turn-budget.ts';

/**
 * This much time after a resize is reported as a window of its own, so that the next window shows the new sizes and not
 * the change.
 */
const TRANSITION_WINDOW_MS = REPORT_INTERVAL_MS / 4;

/** Runs the scheduler and the service's core, carries every IO thread's calls to them, and samples them. */
export class CoreHost {
  #hosted!: HostedCore;
  #receiveLocally: (reply: unknown) => void = () => undefined;
  #latestBroadcast: unknown;
  readonly #children = new Map<number, (exit: ChildExit) => void>();
  #nextChildId = 0;
  readonly #scheduler: Scheduler;
  readonly #stages: ThreadContext['stages'];
  readonly #emit: (event: ThreadEvent) => void;
  readonly #replies = new Map<number, TurnBatch<unknown>>();
  /** Health changes are batched, because the core may announce one from inside its own steps, or many in one turn. */
  readonly #healthChanges = new TurnBatch<void>(() => this.#timer && this.#sample());
  #settings: Settings;
  #sizes: Sizes;
  #sampledAt = performance.now();
  #resizedAt = this.#sampledAt;
  #timer: NodeJS.Timeout | undefined;

  static async start(
    service: Service,
    context: ThreadContext,
    emit: (event: ThreadEvent) => void,
  ): Promise<CoreHost> {
    const host = new CoreHost(context, emit);
    host.#hosted = await service.createCore({
      ...context,
      scheduler: host.#scheduler,
      reply: (threadId, reply) => {
        if (threadId === CORE_THREAD_ID) host.#receiveLocally(reply);
        else host.#replies.get(threadId)?.add(reply);
      },
      broadcast: (reply) => {
        host.#latestBroadcast = reply;
        host.#receiveLocally(reply);
        for (const replies of host.#replies.values()) replies.add(reply);
      },
      warn: (warning) => emit({ type: 'warning', warning }),
      spawn: (args) => host.#spawn(args),
      noteMetrics: (metrics) => emit({ type: 'metrics', metrics }),
      noteEvent: (event) => emit({ type: 'event', event }),
      publishReplicaStatus: (status) => emit({ type: 'replica', status }),
      healthChanged: () => host.#healthChanges.add(),
    });
    host.#sample();
    return host;
  }

  private constructor({ config, stages }: ThreadContext, emit: (event: ThreadEvent) => void) {
    this.#settings = config.settings;
    this.#sizes = config.sizes;
    this.#scheduler = new Scheduler(
      config.settings.scheduler,
      config.sizes.handlers,
      stages,
      config.sizes.executors,
    );
    this.#scheduler.paceScans(config.sizes.scanShare);
    this.#stages = stages;
    this.#emit = emit;
  }

  get core(): Core<unknown> {
    return this.#hosted.core;
  }

  leave(): Promise<void> {
    return this.#hosted.leave();
  }

  /** Connects the front end that runs on the core's own thread. */
  attachLocally(receive: (reply: unknown) => void): void {
    this.#receiveLocally = receive;
    if (this.#latestBroadcast) receive(this.#latestBroadcast);
  }

  handleCommand(command: Command): void {
    switch (command.type) {
      case 'adoptPeer':
      case 'record':
        return this.#hosted.handleReplicationCommand(command);
      case 'attach':
        return this.#attach(command.threadId, command.port);
      case 'resize':
        return this.#resize(command.sizes);
      case 'command':
        return void this.#answer(command.id, command.command);
      case 'collect':
        return void this.#hosted.collectMetrics().then(() => this.#emit({ type: 'collected' }));
      case 'childExited':
        this.#children.get(command.id)?.(command.exit);
        return void this.#children.delete(command.id);
      default:
        throw new Error(`${command.type} is not for the core`);
    }
  }

  #attach(threadId: number, port: MessagePort): void {
    this.#replies.set(threadId, new TurnBatch((replies) => port.postMessage(replies)));
    if (this.#latestBroadcast) port.postMessage([this.#latestBroadcast]);
    // This queue is bounded by what the other thread's front end admits.
    const steps: (() => void)[] = [];
    const work = (): void => {
      while (steps.length > 0) {
        if (turnBudget.isSpent()) return turnBudget.whenRenewed(work);
        steps.shift()!();
      }
    };
    const add = (step: () => void): void => {
      if (steps.push(step) === 1) work();
    };
    port.on('message', (requests: unknown[]) =>
      add(() => {
        for (const request of requests) this.core.receive(threadId, request);
      }),
    );
    port.on('close', () =>
      add(() => {
        this.#replies.delete(threadId);
        this.core.threadGone(threadId);
      }),
    );
  }

  configure(settings: Settings): void {
    this.#settings = settings;
    this.#scheduler.configure(settings.scheduler, this.#sizes.handlers, this.#sizes.executors);
    this.core.configure(settings);
  }

  async #answer(id: number, command: OperatorCommand): Promise<void> {
    try {
      this.#emit({ type: 'answer', id, result: await this.core.handleCommand(command) });
    } catch (error) {
      this.#emit({ type: 'answer', id, failure: (error as Error).message });
    }
  }

  #spawn(args: string[]): ReturnType<Spawn> {
    const id = this.#nextChildId++;
    this.#emit({ type: 'spawn', id, args });
    return {
      exited: new Promise((resolve) => this.#children.set(id, resolve)),
      kill: () => this.#emit({ type: 'kill', id }),
    };
  }

  #resize(sizes: Sizes): void {
    // The window ends here, so that no report mixes two sizes.
    this.#sample(TRANSITION_WINDOW_MS, REPORT_INTERVAL_MS - TRANSITION_WINDOW_MS);
    this.#resizedAt = this.#sampledAt;
    this.#sizes = sizes;
    this.#hosted.resize(sizes);
    this.#scheduler.configure(this.#settings.scheduler, sizes.handlers, sizes.executors);
    this.#scheduler.paceScans(sizes.scanShare);
  }

  #sample(nextWindowMs = REPORT_INTERVAL_MS, thenMs?: number): void {
    const now = performance.now();
    const sample = {
      windowMs: now - this.#sampledAt,
      sinceResizeMs: this.#sampledAt - this.#resizedAt,
      sizes: this.#sizes,
      health: this.core.health(),
      executors: this.#scheduler.takeLoad(),
      methods: this.#scheduler.takeMethodLoad(),
      ...this.#hosted.sample(),
      heldBytes: this.#scheduler.heldBytes,
      sendTimes: this.#stages.send.take().counts,
    };
    this.#sampledAt = now;
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#sample(thenMs), nextWindowMs);
    this.#emit({ type: 'coreSample', sample });
  }
}
