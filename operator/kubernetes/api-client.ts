import { type Duplex, duplexPair } from 'node:stream';
import {
  type HttpMethod,
  IsomorphicFetchHttpLibrary,
  type KubeConfig,
  PatchStrategy,
  PortForward,
  RequestContext,
  type ResponseContext,
  Watch,
} from '@kubernetes/client-node';
import { messageOf } from '../platform/errors.ts';
import { type KubeObject, pathOf, type Target } from './objects/resources.ts';

const FIELD_MANAGER = 'sluice';
const REQUEST_TIMEOUT_MS = 10_000;
const WHOLE = { accept: 'application/json', limit: '250' };
/** Pages of metadata are small, because they include annotations, which may take 256 KiB in each object. */
const ONLY_METADATA = {
  accept: 'application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1',
  limit: '50',
};
/** The library gives up on a watch that is quiet for 30 s, so the server is asked to end it sooner. */
const WATCH_SECONDS = 25;

type Query = Readonly<Record<string, string | undefined>>;

/** This error means that the API server answered and refused the request. */
class ApiError extends Error {
  override readonly name = 'ApiError';
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }
}

export function statusOf(error: unknown): number | undefined {
  return error instanceof ApiError ? error.status : undefined;
}

export interface Page<T> {
  readonly items: T[];
  readonly metadata: { readonly resourceVersion: string; readonly continue?: string };
}

export interface Selection {
  readonly labelSelector?: string;
  readonly fieldSelector?: string;
  readonly onlyMetadata?: boolean;
}

interface Content {
  readonly accept?: string;
  readonly body?: { readonly type: string; readonly value: unknown };
}

export interface WatchEvent<T> {
  readonly type: 'ADDED' | 'MODIFIED' | 'DELETED' | 'BOOKMARK';
  readonly object: T;
}

/**
 * This is the only user of the Kubernetes client library. It adds deadlines and connection reuse, and leaves JSON
 * unchanged.
 */
export class ApiClient {
  readonly #config: KubeConfig;
  readonly #server: string;
  readonly #http = new IsomorphicFetchHttpLibrary();
  /**
   * One connection pool is kept, because the library would open a new one, with a new TLS handshake, for every request.
   */
  #pool: ReturnType<RequestContext['getDispatcher']>;
  #authenticating = Promise.resolve();

  constructor(config: KubeConfig) {
    this.#config = config;
    this.#server = config.getCurrentCluster()?.server ?? '';
  }

  get<T extends KubeObject>(target: Target): Promise<T | undefined> {
    return this.#request<T>('GET', target).catch(ignoreStatus(404));
  }

  async hasApiGroup(name: string): Promise<boolean> {
    const { groups } = await this.#request<{ groups: { name: string }[] }>('GET', '/apis');
    return groups.some((group) => group.name === name);
  }

  /** Yields one page at a time, so that the caller can drop what it does not need. */
  async *list<T extends KubeObject>(
    target: Target,
    { labelSelector, fieldSelector, onlyMetadata }: Selection = {},
  ): AsyncGenerator<Page<T>> {
    const { accept, limit } = onlyMetadata ? ONLY_METADATA : WHOLE;
    let token: string | undefined;
    do {
      const page: Page<T> = await this.#request(
        'GET',
        target,
        { labelSelector, fieldSelector, limit, continue: token },
        { accept },
      );
      // An empty list of metadata has null for its items.
      yield { ...page, items: page.items ?? [] };
      token = page.metadata.continue;
    } while (token);
  }

  create<T extends KubeObject>({ kind, namespace }: Target, object: object): Promise<T> {
    return this.#write('POST', { kind, namespace }, 'application/json', object);
  }

  /** Fails with 409 unless the object's resourceVersion is the stored one. */
  replace<T extends KubeObject>(target: Target, object: T): Promise<T> {
    return this.#write('PUT', target, 'application/json', object);
  }

  apply<T extends KubeObject>(target: Target, object: object): Promise<T> {
    return this.#write('PATCH', target, PatchStrategy.ServerSideApply, object, { force: 'true' });
  }

  /** Sets whole fields by JSON pointer. Setting /metadata/resourceVersion makes the write a compare-and-swap. */
  set<T extends KubeObject>(target: Target, fields: Readonly<Record<string, unknown>>): Promise<T> {
    const operations = Object.entries(fields).map(([path, value]) => ({ op: 'add', path, value }));
    return this.#write('PATCH', target, PatchStrategy.JsonPatch, operations);
  }

  /** Sets the fields that the patch has, and leaves their siblings. */
  merge<T extends KubeObject>(target: Target, patch: object): Promise<T> {
    return this.#write('PATCH', target, PatchStrategy.MergePatch, patch);
  }

  /** Does nothing, and resolves to false, if the object is gone or another has taken its name. */
  async delete(target: Target, uid: string | undefined, options: object = {}): Promise<boolean> {
    const body = { type: 'application/json', value: { preconditions: { uid }, ...options } };
    return (await this.#request('DELETE', target, {}, { body }).catch(ignoreStatus(404, 409))) !== undefined;
  }

  /** Opens a response of text that may never end, such as a pod's log. Only its start has a deadline. */
  async stream(target: Target, query: Query, signal: AbortSignal): Promise<AsyncIterable<string>> {
    using timers = new DisposableStack();
    const startDeadline = (): AbortSignal => {
      const late = new AbortController();
      timers.use(setTimeout(() => late.abort(new Error('it does not answer')), REQUEST_TIMEOUT_MS));
      return AbortSignal.any([signal, late.signal]);
    };
    return await this.#send(this.#prepare('GET', target, query), startDeadline, ({ body }) => {
      // The library's types leave out the stream that its responses have.
      const bytes = (body as unknown as { stream(): ReadableStream | null }).stream();
      // A pod that has no node yet has a log with no body.
      return Promise.resolve((bytes ?? new Blob([]).stream()).pipeThrough(new TextDecoderStream()));
    });
  }

  /** Opens a stream to a port of a pod, through the API server. */
  async forward(namespace: string, pod: string, port: number): Promise<Duplex> {
    const [ours, theirs] = duplexPair();
    try {
      const opened = await new PortForward(this.#config).portForward(
        namespace,
        pod,
        [port],
        theirs,
        null,
        theirs,
      );
      const tunnel = opened as Exclude<typeof opened, () => unknown>;
      tunnel.addEventListener('close', () => ours.destroy());
      return ours.on('close', () => tunnel.close());
    } catch (error) {
      // The library rejects with a WebSocket's error event.
      throw new Error(`cannot forward a port of ${pod}: ${(error as { message: string }).message}`, {
        cause: error,
      });
    }
  }

  /** Resolves when the server ends the watch or the signal aborts, and rejects on any fault. */
  async watch<T extends KubeObject>(
    target: Target,
    query: Query,
    onEvent: (event: WatchEvent<T>) => void,
    signal: AbortSignal,
  ): Promise<void> {
    const { promise, resolve, reject } = Promise.withResolvers<void>();
    let isOver = false;
    const fail = (error: unknown): void => {
      isOver = true;
      const status = (error as { statusCode?: number }).statusCode;
      reject(status ? new ApiError(status, `cannot watch ${pathOf(target)}: ${messageOf(error)}`) : error);
    };
    const receive = (type: string, object: unknown): void => {
      if (isOver) return;
      try {
        if (type === 'ERROR') throw errorFrom(object as { code?: number; message?: string }, 500);
        onEvent({ type, object } as WatchEvent<T>);
      } catch (error) {
        // The library would swallow the error and go on to the next event.
        fail(error);
      }
    };
    const stop = (): void => resolve();
    signal.addEventListener('abort', stop);
    const opening = new Watch(this.#config).watch(
      pathOf(target),
      { ...query, allowWatchBookmarks: true, timeoutSeconds: WATCH_SECONDS },
      receive,
      (error: unknown) => (error ? fail(error) : resolve()),
    );
    opening.catch(fail);
    try {
      await promise;
    } finally {
      isOver = true;
      signal.removeEventListener('abort', stop);
      void opening.then((connection) => connection.abort()).catch(() => undefined);
    }
  }

  #write<T>(method: HttpMethod, target: Target, type: string, value: unknown, query: Query = {}): Promise<T> {
    return this.#request(
      method,
      target,
      { ...query, fieldManager: FIELD_MANAGER },
      { body: { type, value } },
    );
  }

  async #request<T>(
    method: HttpMethod,
    target: Target | '/apis',
    query: Query = {},
    { accept = WHOLE.accept, body }: Content = {},
  ): Promise<T> {
    const request = this.#prepare(method, target, query);
    request.setHeaderParam('Accept', accept);
    if (body) {
      request.setHeaderParam('Content-Type', body.type);
      request.setBody(JSON.stringify(body.value));
    }
    const deadline = (): AbortSignal => AbortSignal.timeout(REQUEST_TIMEOUT_MS);
    return JSON.parse(await this.#send(request, deadline, (response) => response.body.text())) as T;
  }

  #prepare(method: HttpMethod, target: Target | '/apis', query: Query): RequestContext {
    const path = typeof target === 'string' ? target : pathOf(target);
    const request = new RequestContext(this.#server.replace(/\/$/, '') + path, method);
    for (const [name, value] of Object.entries(query)) if (value) request.setQueryParam(name, value);
    return request;
  }

  /** The deadline starts after authentication, since a credential plugin may take long. */
  async #send<T>(
    request: RequestContext,
    startDeadline: () => AbortSignal,
    read: (response: ResponseContext) => Promise<T>,
  ): Promise<T> {
    let status: number;
    let text: string;
    try {
      // Requests authenticate one at a time, or each that finds no token would run the user's credential plugin.
      const authenticate = (): Promise<void> => this.#config.applySecurityAuthentication(request);
      await (this.#authenticating = this.#authenticating.then(authenticate, authenticate));
      this.#pool ??= request.getDispatcher();
      if (this.#pool) request.setDispatcher(this.#pool);
      request.setSignal(startDeadline());
      const response = await this.#http.send(request).toPromise();
      status = response.httpStatusCode;
      if (status < 300) return await read(response);
      text = await response.body.text();
    } catch (error) {
      // The pool is dropped, because its other connections may be dead too.
      this.#pool = undefined;
      const cause = messageOf((error as Error).cause ?? error);
      throw new Error(`cannot reach the Kubernetes API at ${this.#server}: ${cause}`, { cause: error });
    }
    // New credentials may come with a new client certificate, which only a new pool would show.
    if (status === 401) this.#pool = undefined;
    throw errorFrom(text.startsWith('{') ? JSON.parse(text) : { message: text.slice(0, 200).trim() }, status);
  }
}

function errorFrom({ code, message }: { code?: number; message?: string }, status: number): ApiError {
  return new ApiError(code ?? status, message || `the Kubernetes API answered ${code ?? status}`);
}

export function ignoreStatus(...statuses: number[]): (error: unknown) => undefined {
  return (error) => {
    if (error instanceof ApiError && statuses.includes(error.status)) return undefined;
    throw error;
  };
}
