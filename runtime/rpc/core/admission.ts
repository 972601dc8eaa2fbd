import type { Logger } from 'pino';
import { OTHER_ROUTES } from '../../control/method-state.ts';
import { warnRarely } from '../../logging/logger.ts';
import { isDiscovery } from '../model/discovery.ts';
import { isEngineIo } from '../model/engine-io.ts';
import { type Failure, methodNotFound, onlyByGrpc } from '../model/failures.ts';
import { decodeRequest, readTarget } from '../model/http-text.ts';
import type { CallRequest } from '../model/messages.ts';
import { statusOf } from '../model/statuses.ts';
import { listExposed } from './exposed-methods.ts';
import { RouteLearner } from './route-learner.ts';
import { type CallEnvironment, type Connection, type Endpoint, RpcCall } from './rpc-call.ts';
import type { ServicePlan } from './service-plan.ts';

export interface AdmissionHost {
  readonly hasTokens: boolean;
  plan(): ServicePlan | undefined;
  endpoint(method: string): Endpoint | undefined;
  isApplication(): boolean;
  /** Returns why the pod takes no calls at all, if it does not. */
  findUnavailability(): Failure | undefined;
  routeLearned(): void;
}

/** Looks up each call's method, and gives the call to the scheduler or answers why not. */
export class Admission {
  readonly learner = new RouteLearner();
  readonly #environment: CallEnvironment;
  readonly #host: AdmissionHost;
  readonly #warnHidden: (cause: string) => void;

  constructor(environment: CallEnvironment, log: Logger, host: AdmissionHost) {
    this.#environment = environment;
    this.#host = host;
    this.#warnHidden = warnRarely(log, 'told a client that a method was not found');
  }

  /** Only clients' calls come this way. Messages and `sluice call` reach a method of any visibility. */
  admit(from: Connection, request: CallRequest): void {
    if (request[6].socket && this.#host.isApplication()) return this.#admitRequest(from, request);
    const method = this.#host.endpoint(request[3])?.method;
    if (!method || method.visibility === 'Public')
      return void this.submit(from, method?.isStreaming ? this.#withHiddenPaths(request) : request);
    if (method.visibility === 'RouteOnly' && request[0] === 'route') return void this.submit(from, request);
    this.#warnHidden(`the visibility of the method ${method.name} is ${method.visibility}`);
    this.#turnAway(from, request, methodNotFound(method.name));
  }

  #turnAway(from: Connection, request: CallRequest, failure: Failure): void {
    const { records } = this.#environment;
    const record = records.open(request[3], request[6], request[4]);
    // A caller may name any method, so these calls make no spans.
    if (record)
      records.close(record, {
        status: statusOf(failure),
        failure,
        arrivedAt: performance.now(),
        needsSpan: false,
      });
    from.reply([from.id, request[2], failure]);
  }

  /** An application's request is a call of the route that the manifest names for it, or else of a learned one. */
  #admitRequest(from: Connection, request: CallRequest): void {
    const { verb, url } = readTarget(decodeRequest(request[4]).message);
    const known = this.#host.endpoint(request[3] || (this.learner.find(verb, url) ?? ''));
    const endpoint = known ?? this.#host.endpoint(OTHER_ROUTES);
    const call = this.#createCall(from, request, endpoint, this.#environment);
    if (!call) return;
    call.isPinned = isEngineIo(url);
    // Scanners ask for all kinds of paths, so a 4xx teaches nothing.
    if (!known)
      call.onStatus = (status) => {
        if ((status < 400 || status >= 500) && this.learner.learn(verb, url)) this.#host.routeLearned();
      };
    this.#environment.scheduler.submit(call);
  }

  /** Reflection runs in a worker, which does not know the settings. Only its methods have names that begin "rpc.". */
  #withHiddenPaths(request: CallRequest): CallRequest {
    if (!request[3].startsWith('rpc.')) return request;
    return request.with(6, {
      ...request[6],
      hiddenPaths: this.#host.plan()?.hiddenPaths,
    }) as unknown as CallRequest;
  }

  #withExposed(request: CallRequest): CallRequest {
    const plan = this.#host.plan();
    const exposed = plan && listExposed(plan, this.#host.hasTokens);
    return request.with(6, { ...request[6], exposed }) as unknown as CallRequest;
  }

  submit(from: Connection, request: CallRequest, environment = this.#environment): RpcCall | undefined {
    const whole = isDiscovery(request[3]) ? this.#withExposed(request) : request;
    const call = this.#createCall(from, whole, this.#host.endpoint(request[3]), environment);
    if (call) this.#environment.scheduler.submit(call);
    return call;
  }

  /** Returns the call, or else answers the request. */
  #createCall(
    from: Connection,
    request: CallRequest,
    endpoint: Endpoint | undefined,
    environment: CallEnvironment,
  ): RpcCall | undefined {
    const failure = this.#host.findUnavailability() ?? findMismatch(endpoint, request);
    if (!failure) return new RpcCall(environment, from, endpoint!, request);
    this.#turnAway(from, request, failure);
    return undefined;
  }
}

function findMismatch(endpoint: Endpoint | undefined, request: CallRequest): Failure | undefined {
  if (!endpoint) return methodNotFound(request[3]);
  const { isStreaming, readsStream } = endpoint.method;
  const { grpcPath, isHttp } = request[6];
  return !grpcPath && (isHttp ? readsStream : isStreaming) ? onlyByGrpc(request[3]) : undefined;
}
