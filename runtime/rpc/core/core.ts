import { setTimeout } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import { FileWatch } from '../../control/file-watch.ts';
import type { Command } from '../../control/messages.ts';
import { type MethodState, OTHER_ROUTES } from '../../control/method-state.ts';
import type { RpcWorkload } from '../../control/pod-config.ts';
import { type Problem, toProblem } from '../../control/report.ts';
import type { RpcSettings, Settings, Sizes } from '../../control/settings.ts';
import { followSecret } from '../../io/mounted-secret.ts';
import type { Core, CoreContext, CoreHealth } from '../../io/service.ts';
import { TurnBatch } from '../../io/turn-batch.ts';
import { warnRarely } from '../../logging/logger.ts';
import type { WorkerSample } from '../../metrics/samples.ts';
import type { WorkerEvent } from '../../metrics/worker-events.ts';
import { DeadlineWatch } from '../../scheduler/deadline-watch.ts';
import type { CallQueue } from '../../scheduler/call-queue.ts';
import { type Failure, methodNotFound, NOT_LOADED, onlyByGrpc, SHUTTING_DOWN } from '../model/failures.ts';
import { isDiscovery } from '../model/discovery.ts';
import { isEngineIo } from '../model/engine-io.ts';
import { decodeRequest, readTarget } from '../model/http-text.ts';
import type { CallRequest, Reply, Request } from '../model/messages.ts';
import type { Messaging } from '../messaging/messaging.ts';
import type { WorkerContext } from '../workers/worker-set.ts';
import { SHARED_POOL } from '../workers/revision.ts';
import { Replacements } from '../workers/replacements.ts';
import { SpareWorker } from '../workers/spare-worker.ts';
import type { StartWorker } from '../workers/worker.ts';
import { WorkerManager } from '../workers/worker-manager.ts';
import { Connections, withOrigin } from './connections.ts';
import { customQueues } from './custom-queue.ts';
import { callAsOperator } from './inner-calls.ts';
import { listExposed } from './exposed-methods.ts';
import { runMessage } from './message-run.ts';
import { MethodHistory } from './method-history.ts';
import { MethodTimes } from './method-times.ts';
import { type CallEnvironment, type Connection, type Endpoint, RpcCall } from './rpc-call.ts';
import { RouteLearner } from './route-learner.ts';
import { describeMethod } from './running-calls.ts';
import { planService, type ServicePlan } from './service-plan.ts';

/**
 * The shared workers' memory ceilings add up to this share of the container's limit. The rest is for IO and other
 * workers.
 */
const WORKERS_MEMORY_SHARE = 0.6;
/**
 * A subscriber holds this many messages for each handler. That is enough to show the tuner a queue, and leaves callers
 * room in it.
 */
const MESSAGES_PER_HANDLER = 3;
const MAX_OPEN_MESSAGES = 8192;
const LAST_CALLS_MS = 2000;
/** The supervisor ends the pod 6 s after `stop` begins, and the broker must have heard by then. */
const ABANDON_MESSAGES_AFTER_MS = 4500;
const MIN_WORKER_MEMORY_BYTES = 96 * 1024 * 1024;
const MAX_SPARE_WORKERS = 4;
const MEMORY_PER_SPARE_WORKER_BYTES = 256 * 1024 * 1024;

/** Looks up each call's method, and takes the call through the scheduler to a worker. */
export class RpcCore implements Core<Request> {
  readonly #context: CoreContext<Reply>;
  readonly #workload: RpcWorkload;
  readonly #manager: WorkerManager;
  readonly #environment: CallEnvironment;
  readonly #connections: Connections;
  readonly #replacements = new Replacements();
  readonly #learner = new RouteLearner();
  /** A route is learned inside one of the scheduler's steps, where the plan must not change. */
  readonly #newRoutes = new TurnBatch<void>(() => this.#isStopping || this.#applyPlan());
  readonly #watch: FileWatch | undefined;
  readonly #warnHidden: (cause: string) => void;
  #settings: RpcSettings;
  #workers: number;
  #handlers: number;
  #messaging: Messaging | undefined;
  #isLeaving = false;
  #plan: ServicePlan | undefined;
  #endpoints = new Map<string, Endpoint>();
  #createQueue: (() => CallQueue) | undefined;
  #queueFault: string | undefined;
  #announced: CoreHealth = { ready: false };
  #events: WorkerEvent[] = [];
  #isStopping = false;

  constructor(context: CoreContext<Reply>, workload: RpcWorkload, startWorker: StartWorker) {
    const { config, scheduler } = context;
    this.#context = context;
    this.#workload = workload;
    this.#warnHidden = warnRarely(context.log, 'told a client that a method was not found');
    this.#settings = config.settings as RpcSettings;
    this.#workers = Math.max(1, config.sizes.workers);
    this.#handlers = config.sizes.handlers;
    this.#connections = new Connections((threadId, reply) => context.reply(threadId, reply));
    this.#watch = workload.watch ? new FileWatch(() => this.#reloadChanged()) : undefined;
    this.#environment = {
      scheduler,
      deadlines: new DeadlineWatch((call) => call.passDeadline()),
      poolFor: (method) => this.#endpoints.get(method)?.pool ?? this.#manager.current.shared,
      publish: (publication) =>
        this.#messaging?.publish(publication) ??
        Promise.reject(new Error('the RpcCluster has no spec.broker')),
    };
    this.#manager = new WorkerManager(
      this.#createWorkerContext(startWorker),
      {
        dedicatedPoolsFor: (declaration) => planService(declaration, this.#settings).dedicatedPools,
        switched: () => this.#adoptModule(),
        roomChanged: () => scheduler.resume(),
        changed: () => this.#announce(),
      },
      this.#workers,
    );
  }

  /** Connects to the broker. The messaging libraries take memory, so only a pod with a broker loads them. */
  async linkBroker(keysDir: string): Promise<void> {
    const messaging = new (await import('../messaging/messaging.ts')).Messaging({
      window: (method) => {
        const handlers = this.#plan?.executors[this.#plan.methods.get(method)?.executor ?? '']?.handlers;
        return Math.min(MAX_OPEN_MESSAGES, MESSAGES_PER_HANDLER * (handlers || this.#handlers));
      },
      run: (method, message, body, worker) => {
        const environment = worker
          ? { ...this.#environment, poolFor: () => worker.use() }
          : this.#environment;
        return runMessage(method, message, body, (from, request) => this.#submit(from, request, environment));
      },
      maxSpareWorkers: maxSpareWorkers(this.#context.limits.memoryBytes),
      createSpareWorker: () =>
        new SpareWorker((onChange) => this.#manager.current.openSparePool('quarantine', onChange)),
      reportPoison: (method, messageId) =>
        this.#context.log.error(
          { method, messageId },
          'a message ended or blocked a worker that ran nothing else',
        ),
      changed: () => this.#announce(),
    });
    await followSecret(keysDir, this.#context.log, (keys) => messaging.useKeys(keys));
    this.#messaging = messaging;
    this.#subscribe();
  }

  receive(threadId: number, request: Request): void {
    if (request[0] === 'closed') return this.#connections.close(threadId, request[1]);
    const connection = this.#connections.find(threadId, request[1]);
    if (request[0] === 'signal') return connection?.calls[request[2]]?.signal(request[3]);
    const from = connection ?? this.#connections.open(threadId, request[1]);
    this.#admit(from, withOrigin(request, from));
  }

  threadGone(threadId: number): void {
    this.#connections.closeAll(threadId);
  }

  configure(settings: Settings): void {
    this.#settings = settings as RpcSettings;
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
    const { workers, current } = this.#manager;
    const isApart = this.#workload.isolation === 'Process';
    const now = performance.now();
    const uses = new Map(
      workers.map((it) => [
        it,
        it.meter.take(it.heartbeat, now - it.lastMessageAt, () => it.methodOnThread(it.handle.progress())),
      ]),
    );
    const shared = current.shared.workerSet.online.map((worker) => uses.get(worker)!);
    return {
      utilization: shared.map(({ busy }) => busy),
      cores: shared.reduce((sum, { cpu }) => sum + cpu, 0),
      byMethod: [...uses.values()].flatMap(({ byMethod }) => byMethod),
      count: workers.length,
      processes: isApart
        ? workers.map(({ name, heartbeat: { cpuMs, memoryBytes } }) => ({ name, cpuMs, memoryBytes }))
        : [],
      events: this.#events.splice(0),
      states: this.#describeMethods(now),
      replacements: this.#replacements.list(now),
      replacedFor: this.#replacements.takeReasons(),
    };
  }

  handleCommand(command: Command): Promise<unknown> {
    if (command.name === 'call')
      return callAsOperator(command, (from, request) => this.#submit(from, request));
    if (command.name === 'backlogs') return Promise.resolve([]);
    return command.name === 'reload' ? this.#manager.reload() : Promise.resolve(this.#manager.list());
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
    await Promise.all([this.#manager.stop(), messagesSettled]);
  }

  #describeMethods(now: number): MethodState[] {
    const byMethod = Map.groupBy(this.#manager.locateJobs(now), ({ job }) => job.method.name);
    return [...this.#endpoints]
      .filter(([, { history }]) => history.hasRun)
      .map(([name, { method, history }]) => {
        const running = (byMethod.get(name) ?? []).map(
          ({ job: { startedAt, isAnswered, hasStreamed }, onThreadMs, blockedMs, isHeldUp }) => ({
            startedAt,
            isAnswered,
            hasStreamed,
            onThreadMs,
            blockedMs,
            isHeldUp,
          }),
        );
        return describeMethod(method, history, running, now);
      });
  }

  /** Only clients' calls come this way. Messages and `sluice call` reach a method of any visibility. */
  #admit(from: Connection, request: CallRequest): void {
    if (request[6].socket && this.#manager.current.declaration?.isApplication)
      return this.#admitRequest(from, request);
    const method = this.#endpoints.get(request[3])?.method;
    if (!method || method.visibility === 'Public')
      return void this.#submit(from, method?.isStreaming ? this.#withHiddenPaths(request) : request);
    if (method.visibility === 'RouteOnly' && request[0] === 'route') return void this.#submit(from, request);
    this.#warnHidden(`the visibility of the method ${method.name} is ${method.visibility}`);
    from.reply([from.id, request[2], methodNotFound(method.name)]);
  }

  /** An application's request is a call of the route that the manifest names for it, or else of a learned one. */
  #admitRequest(from: Connection, request: CallRequest): void {
    const { verb, url } = readTarget(decodeRequest(request[4]).message);
    const known = this.#endpoints.get(request[3] || (this.#learner.find(verb, url) ?? ''));
    const endpoint = known ?? this.#endpoints.get(OTHER_ROUTES);
    const call = this.#createCall(from, request, endpoint, this.#environment);
    if (!call) return;
    call.isPinned = isEngineIo(url);
    // Scanners ask for all kinds of paths, so a 4xx teaches nothing.
    if (!known)
      call.onStatus = (status) => {
        if ((status < 400 || status >= 500) && this.#learner.learn(verb, url)) this.#newRoutes.add();
      };
    this.#context.scheduler.submit(call);
  }

  /** Reflection runs in a worker, which does not know the settings. Only its methods have names that begin "rpc.". */
  #withHiddenPaths(request: CallRequest): CallRequest {
    if (!request[3].startsWith('rpc.')) return request;
    return request.with(6, { ...request[6], hiddenPaths: this.#plan?.hiddenPaths }) as unknown as CallRequest;
  }

  #withExposed(request: CallRequest): CallRequest {
    const exposed = this.#plan && listExposed(this.#plan, this.#workload.tokensDir !== undefined);
    return request.with(6, { ...request[6], exposed }) as unknown as CallRequest;
  }

  #submit(from: Connection, request: CallRequest, environment = this.#environment): RpcCall | undefined {
    const whole = isDiscovery(request[3]) ? this.#withExposed(request) : request;
    const call = this.#createCall(from, whole, this.#endpoints.get(request[3]), environment);
    if (call) this.#context.scheduler.submit(call);
    return call;
  }

  /** Returns the call, or else answers the request. */
  #createCall(
    from: Connection,
    request: CallRequest,
    endpoint: Endpoint | undefined,
    environment: CallEnvironment,
  ): RpcCall | undefined {
    const failure = this.#findFailure(endpoint, request);
    if (!failure) return new RpcCall(environment, from, endpoint!, request);
    from.reply([from.id, request[2], failure]);
    return undefined;
  }

  #findFailure(endpoint: Endpoint | undefined, request: CallRequest): Failure | undefined {
    if (this.#isStopping) return SHUTTING_DOWN;
    if (!this.#manager.isServing) return NOT_LOADED;
    if (!endpoint) return methodNotFound(request[3]);
    const { isStreaming, readsStream } = endpoint.method;
    const { grpcPath, isHttp } = request[6];
    return !grpcPath && (isHttp ? readsStream : isStreaming) ? onlyByGrpc(request[3]) : undefined;
  }

  #createWorkerContext(startWorker: StartWorker): WorkerContext {
    const { log, limits } = this.#context;
    let started = 0;
    return {
      startWorker,
      log,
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
    };
  }

  #reloadChanged(): void {
    this.#manager.reload().then(
      () => this.#context.log.warn('reloaded the module, whose files changed'),
      () => undefined,
    );
  }

  #adoptModule(): void {
    const source = this.#manager.current.declaration?.queueSource;
    this.#queueFault = undefined;
    this.#createQueue =
      source === undefined ? undefined : customQueues(source, (why) => (this.#queueFault ??= why));
    this.#applyPlan();
  }

  #applyPlan(): void {
    const { current } = this.#manager;
    if (!current.declaration) return;
    const plan = planService(current.declaration, this.#settings, this.#learner.names);
    this.#plan = plan;
    this.#endpoints = new Map(
      plan.methods.entries().map(([name, method]) => {
        const { times = new MethodTimes(), history = new MethodHistory() } = this.#endpoints.get(name) ?? {};
        return [
          name,
          { method, times, history, pool: current.poolFor(plan.poolOfMethod.get(name) ?? SHARED_POOL) },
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
    if (!this.#isLeaving) this.#messaging?.configure(this.#settings, isServed);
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

function maxSpareWorkers(memoryLimitBytes = Infinity): number {
  return Math.max(
    1,
    Math.min(MAX_SPARE_WORKERS, Math.floor(memoryLimitBytes / MEMORY_PER_SPARE_WORKER_BYTES)),
  );
}

function problemOf(reason: string, text: string | undefined): Problem | undefined {
  return text ? toProblem(reason, text) : undefined;
}
