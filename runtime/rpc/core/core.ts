import { setTimeout } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import { FileWatch } from '../../control/file-watch.ts';
import type { Command } from '../../control/messages.ts';
import type { RpcWorkload } from '../../control/pod-config.ts';
import { isProfileCommand } from '../../control/profile.ts';
import { type Problem, toProblem } from '../../control/report.ts';
import type { RpcSettings, Settings, Sizes } from '../../control/settings.ts';
import type { Core, CoreContext, CoreHealth } from '../../io/service.ts';
import { TurnBatch } from '../../io/turn-batch.ts';
import { AccessLog } from '../../logging/access-log.ts';
import { Responses } from '../../metrics/responses.ts';
import type { WorkerSample } from '../../metrics/samples.ts';
import { COLLECT_LIMIT_MS, type WorkerMetrics } from '../../metrics/user-families.ts';
import type { WorkerEvent } from '../../metrics/worker-events.ts';
import { DeadlineWatch } from '../../scheduler/deadline-watch.ts';
import type { CallQueue } from '../../scheduler/call-queue.ts';
import { NOT_LOADED, SHUTTING_DOWN } from '../model/failures.ts';
import type { Declaration, Reply, Request } from '../model/messages.ts';
import type { Messaging } from '../messaging/messaging.ts';
import type { WorkerContext } from '../workers/worker-set.ts';
import { SHARED_POOL } from '../workers/revision.ts';
import { Replacements } from '../workers/replacements.ts';
import type { StartWorker } from '../workers/worker.ts';
import { WorkerManager } from '../workers/worker-manager.ts';
import { Admission } from './admission.ts';
import { openMessaging, publish } from './broker-link.ts';
import { CallRecords } from './call-records.ts';
import { Connections, withOrigin } from './connections.ts';
import { customQueues } from './custom-queue.ts';
import { callAsOperator } from './inner-calls.ts';
import { MethodHistory } from './method-history.ts';
import { MethodTimes } from './method-times.ts';
import { Profiles } from './profiles.ts';
import type { CallEnvironment, Endpoint } from './rpc-call.ts';
import { planService, type ServicePlan } from './service-plan.ts';
import { describeMethods, measureFreeBytes, measureWorkers } from './worker-sample.ts';

/**
 * The shared workers' memory ceilings add up to this share of the container's limit. The rest is for IO and other
 * workers.
 */
const WORKERS_MEMORY_SHARE = 0.6;
const LAST_CALLS_MS = 2000;
/** The supervisor ends the pod 6 s after `stop` begins, and the broker must have heard by then. */
const ABANDON_MESSAGES_AFTER_MS = 4500;
const MIN_WORKER_MEMORY_BYTES = 96 * 1024 * 1024;

export interface RpcCoreContext extends CoreContext<Reply> {
  /** Passes a worker's own metrics on to the supervisor. */
  noteMetrics(metrics: WorkerMetrics): void;
  /** Puts something that is no fault in the cluster's history. */
  noteEvent(event: Problem): void;
}

/** Keeps a pod's workers, methods and subscriptions in line with its module and its settings. */
export class RpcCore implements Core<Request> {
  readonly #context: RpcCoreContext;
  readonly #workload: RpcWorkload;
  readonly #manager: WorkerManager;
  readonly #environment: CallEnvironment;
  readonly #connections: Connections;
  readonly #records = new CallRecords();
  readonly #profiles = new Profiles({
    workers: () => this.#manager.workers,
    freeBytes: () =>
      measureFreeBytes(
        this.#manager,
        this.#workload.isolation === 'Process',
        this.#context.limits.memoryBytes,
      ),
    roomChanged: () => this.#manager.offerRoom(),
  });
  readonly #replacements = new Replacements();
  readonly #admission: Admission;
  /** A route is learned inside one of the scheduler's steps, where the plan must not change. */
  readonly #newRoutes = new TurnBatch<void>(() => this.#isStopping || this.#applyPlan());
  readonly #watch: FileWatch | undefined;
  #settings: RpcSettings;
  #workers: number;
  #handlers: number;
  #messaging: Messaging | undefined;
  #linked: Promise<Messaging> | undefined;
  #isLeaving = false;
  #plan: ServicePlan | undefined;
  #endpoints = new Map<string, Endpoint>();
  #createQueue: (() => CallQueue) | undefined;
  #queueFault: string | undefined;
  #announced: CoreHealth = { ready: false };
  #events: WorkerEvent[] = [];
  #isStopping = false;

  constructor(context: RpcCoreContext, workload: RpcWorkload, startWorker: StartWorker) {
    const { config, scheduler } = context;
    this.#context = context;
    this.#workload = workload;
    this.#settings = config.settings as RpcSettings;
    this.#workers = Math.max(1, config.sizes.workers);
    this.#handlers = config.sizes.handlers;
    this.#connections = new Connections((threadId, reply) => context.reply(threadId, reply));
    this.#watch = workload.watch ? new FileWatch(() => this.#reloadChanged()) : undefined;
    this.#environment = {
      scheduler,
      deadlines: new DeadlineWatch((call) => call.passDeadline()),
      poolFor: (method) => this.#endpoints.get(method)?.pool ?? this.#manager.current.shared,
      records: this.#records,
      publish: (publication) => publish(this.#linked, publication),
    };
    this.#configureAccessLog();
    this.#admission = new Admission(this.#environment, context.log, {
      hasTokens: workload.tokensDir !== undefined,
      plan: () => this.#plan,
      endpoint: (method) => this.#endpoints.get(method),
      isApplication: () => this.#manager.current.declaration?.isApplication === true,
      findUnavailability: () => {
        if (this.#isStopping) return SHUTTING_DOWN;
        return this.#manager.isServing ? undefined : NOT_LOADED;
      },
      routeLearned: () => this.#newRoutes.add(),
    });
    this.#manager = new WorkerManager(
      this.#createWorkerContext(startWorker),
      {
        dedicatedPoolsFor: (declaration) => this.#planFor(declaration).dedicatedPools,
        switched: () => this.#adoptModule(),
        roomChanged: () => scheduler.resume(),
        changed: () => this.#announce(),
      },
      this.#workers,
    );
  }

  async linkBroker(keysDir: string): Promise<void> {
    const { log, limits } = this.#context;
    this.#linked = openMessaging(keysDir, {
      log,
      memoryLimitBytes: limits.memoryBytes,
      handlersOf: (method) =>
        this.#plan?.executors[this.#plan.methods.get(method)?.executor ?? '']?.handlers || this.#handlers,
      submit: (from, request, worker) =>
        this.#admission.submit(
          from,
          request,
          worker && { ...this.#environment, poolFor: () => worker.use() },
        ),
      openSparePool: (onChange) => this.#manager.current.openSparePool('quarantine', onChange),
      changed: () => this.#announce(),
    });
    this.#messaging = await this.#linked;
    this.#subscribe();
  }

  receive(threadId: number, request: Request): void {
    if (request[0] === 'closed') return this.#connections.close(threadId, request[1]);
    const connection = this.#connections.find(threadId, request[1]);
    if (request[0] === 'signal') return connection?.calls[request[2]]?.signal(request[3]);
    const from = connection ?? this.#connections.open(threadId, request[1]);
    this.#admission.admit(from, withOrigin(request, from));
  }

  threadGone(threadId: number): void {
    this.#connections.closeAll(threadId);
  }

  configure(settings: Settings): void {
    this.#settings = settings as RpcSettings;
    this.#configureAccessLog();
    if (this.#isStopping) return;
    this.#manager.replan();
    this.#applyPlan();
  }

  health(): CoreHealth {
    const { isServing, problem } = this.#manager;
    const isCustom = this.#settings.scheduler.queueType === 'Custom' && this.#plan;
    const noQueue = 'spec.scheduler.queueType is Custom, but the module exports no class CallQueue';
    const queueFault = isCustom && (this.#createQueue ? this.#queueFault : noQueue);
    const faults = [...(this.#plan?.faults ?? []), ...(queueFault ? [queueFault] : [])];
    return {
      ready: isServing,
      problem:
        problem ??
        problemOf('InvalidService', faults.join('; ')) ??
        problemOf('SubscriptionRefused', this.#messaging?.fault),
    };
  }

  resize({ workers, handlers }: Sizes): void {
    this.#handlers = handlers;
    this.#workers = Math.max(1, workers);
    this.#manager.resize(this.#workers);
  }

  sampleWorkers(): WorkerSample {
    const now = performance.now();
    return {
      ...measureWorkers(this.#manager, this.#workload.isolation === 'Process', now),
      responses: [...this.#endpoints].flatMap(([name, { responses }]) => responses.take(name)),
      events: this.#events.splice(0),
      states: describeMethods(this.#manager, this.#endpoints, now),
      replacements: this.#replacements.list(now),
      replacedFor: this.#replacements.takeReasons(),
      subscriptions: this.#messaging?.takeLoads(),
    };
  }

  handleCommand(command: Command): Promise<unknown> {
    if (command.name === 'call')
      return callAsOperator(command, (from, request) => this.#admission.submit(from, request));
    if (command.name === 'backlogs') return Promise.resolve([]);
    if (isProfileCommand(command)) return this.#profiles.handleCommand(command);
    return command.name === 'reload'
      ? this.#reload('sluice reload loaded the module again')
      : Promise.resolve(this.#manager.list());
  }

  /** Resolves once the workers have sent their modules' metrics. It does not wait long for one that is blocked. */
  async collectMetrics(): Promise<void> {
    const sent = this.#manager.workers.flatMap((worker) => worker.collectMetrics() ?? []);
    await Promise.race([Promise.all(sent), setTimeout(COLLECT_LIMIT_MS, undefined, { ref: false })]);
  }

  async leave(): Promise<void> {
    this.#isLeaving = true;
    await this.#messaging?.stopReceiving();
  }

  /** Stops the workers. Connections have drained by now, but notifications and messages may still be waiting. */
  async stop(): Promise<void> {
    this.#isStopping = true;
    this.#watch?.close();
    const messagesSettled = this.leave();
    globalThis.setTimeout(() => this.#messaging?.abandonMessages(), ABANDON_MESSAGES_AFTER_MS).unref();
    const limit = performance.now() + LAST_CALLS_MS;
    while (this.#context.scheduler.heldBytes > 0 && performance.now() < limit)
      await setTimeout(LAST_CALLS_MS / 100);
    await Promise.all([this.#manager.stop(), messagesSettled, this.#profiles.close()]);
  }

  #createWorkerContext(startWorker: StartWorker): WorkerContext {
    const { log, limits } = this.#context;
    let started = 0;
    return {
      startWorker,
      log,
      isDebugged: this.#workload.debugPort !== undefined,
      nextName: () => `worker-${started++}`,
      memoryBytes: () =>
        this.#workload.workerMemoryBytes ??
        (limits.memoryBytes &&
          Math.max(MIN_WORKER_MEMORY_BYTES, (limits.memoryBytes * WORKERS_MEMORY_SHARE) / this.#workers)),
      count: (event) => this.#events.push(event),
      replaced: (fault, event) => {
        this.#replacements.add(fault);
        this.#context.warn(toProblem(fault.reason, event));
      },
      noteFiles: (files) => this.#watch?.add(files),
      noteMetrics: (metrics) => this.#context.noteMetrics(metrics),
      publish: (publication) => publish(this.#linked, publication),
    };
  }

  #configureAccessLog(): void {
    const records = this.#records;
    records.accessLog = this.#settings.accessLog
      ? (records.accessLog ?? new AccessLog(this.#context.log))
      : undefined;
  }

  async #reload(message: string): Promise<void> {
    await this.#manager.reload();
    this.#context.noteEvent({ reason: 'Reloaded', message });
  }

  #reloadChanged(): void {
    const message = 'reloaded the module, whose files changed';
    this.#reload(message).then(
      () => this.#context.log.warn(message),
      () => undefined,
    );
  }

  #adoptModule(): void {
    const { queueSource: source, isTraced } = this.#manager.current.declaration ?? {};
    this.#records.traceUnfinished = isTraced
      ? (call) => this.#manager.current.shared.workerSet.online[0]?.handle.post(call)
      : undefined;
    this.#queueFault = undefined;
    this.#createQueue =
      source === undefined ? undefined : customQueues(source, (why) => (this.#queueFault ??= why));
    this.#applyPlan();
  }

  #planFor(declaration: Declaration): ServicePlan {
    return planService(declaration, this.#settings, {
      clusterName: this.#context.config.clusterName,
      learnedRoutes: this.#admission.learner.names,
      isDebugged: this.#workload.debugPort !== undefined,
    });
  }

  #applyPlan(): void {
    const { current } = this.#manager;
    if (!current.declaration) return;
    const plan = this.#planFor(current.declaration);
    this.#plan = plan;
    this.#endpoints = new Map(
      plan.methods.entries().map(([name, method]) => {
        const measured = this.#endpoints.get(name) ?? {
          times: new MethodTimes(),
          history: new MethodHistory(),
          responses: new Responses(),
        };
        return [
          name,
          { ...measured, method, pool: current.poolFor(plan.poolOfMethod.get(name) ?? SHARED_POOL) },
        ];
      }),
    );
    this.#context.scheduler.extend({
      executors: plan.executors,
      gateOf: (executor) => current.poolFor(plan.poolOfExecutor.get(executor) ?? SHARED_POOL),
      createQueue: this.#createQueue,
    });
    this.#publishCatalog();
    this.#subscribe();
    this.#announce();
  }

  #subscribe(): void {
    const isServed = (method: string): boolean =>
      this.#manager.isServing &&
      !this.#manager.current.declaration?.isApplication &&
      this.#endpoints.get(method)?.method.isStreaming === false;
    if (!this.#isLeaving)
      this.#messaging?.configure(this.#settings.broker, this.#plan?.subscriptions ?? [], isServed);
  }

  #announce(): void {
    const health = this.health();
    if (isDeepStrictEqual(health, this.#announced)) return;
    this.#announced = health;
    this.#subscribe();
    this.#publishCatalog();
    this.#context.healthChanged();
  }

  #publishCatalog(): void {
    const { isServing, current } = this.#manager;
    const { isApplication, grpc = [] } = current.declaration ?? {};
    const catalog = { isServing, isApplication, routes: this.#plan?.routes ?? [], grpc };
    this.#context.broadcast({ type: 'catalog', catalog });
  }
}

function problemOf(reason: string, text: string | undefined): Problem | undefined {
  return text ? toProblem(reason, text) : undefined;
}
