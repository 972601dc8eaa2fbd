import TinyQueue from 'tinyqueue';
import { backoffMs } from '../../runtime/control/backoff.ts';
import type { Cluster } from '../api/kinds.ts';
import { messageOf, UserError } from '../platform/errors.ts';
import type { LogLine, LogReader, LogRequest } from '../platform/logs.ts';
import { pause } from '../platform/pause.ts';
import { type ApiClient, statusOf } from './api-client.ts';
import { Informer } from './informer.ts';
import { labelsOf } from './objects/metadata.ts';
import { PodLog, restartsOf } from './pod-log.ts';
import { hasEnded, type Pod, trimPod } from './pods.ts';

/** Each pod takes a connection to the API server. */
const MAX_PODS = 256;
const RETRY = { firstMs: 200, maxMs: 3000 };
const RIGHTS = 'sluice logs needs the rights to list and watch pods, and to get pods/log';

/** Reads the logs of a cluster's pods through the API server. It needs no operator. */
export class ClusterLogs implements LogReader {
  readonly members: readonly string[];

  readonly #client: ApiClient;
  readonly #cluster: Cluster;
  readonly #request: LogRequest;
  /** These are keyed by uid, because a StatefulSet's new pod has the name of the old one. */
  readonly #logs = new Map<string | undefined, PodLog>();

  static async open(client: ApiClient, cluster: Cluster, request: LogRequest): Promise<ClusterLogs> {
    const { namespace } = cluster.metadata;
    const pages = await Array.fromAsync(
      client.list<Pod>({ kind: 'Pod', namespace }, { labelSelector: selectorOf(cluster) }),
    ).catch((error: unknown) => {
      throw toUserError(error);
    });
    const pods = pages.flatMap(({ items }) => items.map(trimPod));
    return new ClusterLogs(client, cluster, request, pods);
  }

  private constructor(client: ApiClient, cluster: Cluster, request: LogRequest, pods: readonly Pod[]) {
    this.#client = client;
    this.#cluster = cluster;
    this.#request = request;
    this.members = pods.map(({ metadata }) => metadata.name);
    for (const pod of pods) if (this.#isWanted(pod)) this.#add(pod);
  }

  earlier(): AsyncIterable<LogLine> {
    return mergeByTime([...this.#logs.values()].map((log) => this.#readEarlier(log)));
  }

  async follow(print: (line: LogLine) => Promise<void>): Promise<void> {
    const { signal, notify } = this.#request;
    signal.throwIfAborted();
    const { promise, resolve, reject } = Promise.withResolvers<void>();
    signal.addEventListener('abort', () => resolve());
    const start = (log: PodLog): void => void this.#followPod(log, print).catch(reject);
    const warn = withoutRepeats(notify);
    const pods = new Informer<Pod>(
      this.#client,
      { warn: ({ error }) => warn(`cannot watch the pods, so new members may be missed: ${error}`) },
      {
        kind: 'Pod',
        namespaces: [this.#cluster.metadata.namespace],
        labelSelector: selectorOf(this.#cluster),
        trim: trimPod,
        changed: (pod, isGone) => {
          try {
            const added = this.#notice(pod, isGone);
            if (added) start(added);
          } catch (error) {
            reject(error);
          }
        },
      },
    );
    for (const log of this.#logs.values()) start(log);
    void pods.start(signal).then(() => {
      // The watch knows nothing of a pod that went while the earlier lines were read.
      const present = new Set(pods.list().map(({ metadata }) => metadata.uid));
      for (const [uid, log] of this.#logs) if (!signal.aborted && !present.has(uid)) this.#remove(log);
    });
    await promise;
  }

  /** Takes in a change of a pod, and returns its log if the pod is new. */
  #notice(pod: Pod, isGone: boolean): PodLog | undefined {
    if (!this.#isWanted(pod)) return undefined;
    const { notify } = this.#request;
    const { name, uid } = pod.metadata;
    const known = this.#logs.get(uid);
    if (isGone) {
      if (known) this.#remove(known);
    } else if (known) {
      if (restartsOf(pod) > restartsOf(known.pod)) notify(`${name} has restarted`);
      known.pod = pod;
    } else {
      // A watch that had to list again shows no deletion of a pod whose name was taken meanwhile.
      for (const log of this.#logs.values()) if (log.pod.metadata.name === name) this.#remove(log);
      notify(`${name} is new`);
      return this.#add(pod);
    }
    return undefined;
  }

  #isWanted({ metadata }: Pod): boolean {
    return this.#request.members?.includes(metadata.name) ?? true;
  }

  #add(pod: Pod): PodLog {
    if (this.#logs.size >= MAX_PODS)
      throw new UserError(`the cluster has more than ${MAX_PODS} pods; choose some with --member`);
    const log = new PodLog(this.#client, pod, this.#request);
    this.#logs.set(pod.metadata.uid, log);
    return log;
  }

  #remove({ pod: { metadata } }: PodLog): void {
    if (this.#logs.delete(metadata.uid)) this.#request.notify(`${metadata.name} is gone`);
  }

  /** A pod that has not started, or whose node is away, does not keep the others from being read. */
  async *#readEarlier(log: PodLog): AsyncGenerator<LogLine> {
    try {
      yield* log.read(false);
    } catch (error) {
      if (isRefusal(error) || this.#request.signal.aborted) throw toUserError(error);
      this.#request.notify(describeFailure(log, error));
    }
  }

  async #followPod(log: PodLog, print: (line: LogLine) => Promise<void>): Promise<void> {
    const { signal, notify } = this.#request;
    const warn = withoutRepeats(notify);
    for (let tries = 1; !signal.aborted && this.#logs.has(log.pod.metadata.uid); tries++) {
      const isLast = hasEnded(log.pod);
      try {
        for await (const line of log.read(true)) {
          tries = 1;
          await print(line);
        }
        if (isLast) return;
      } catch (error) {
        if (signal.aborted) return;
        if (isRefusal(error)) throw toUserError(error);
        // 400 means that the container has not started, and 404 that the pod or its container is gone.
        const isExpected = statusOf(error) === 400 || statusOf(error) === 404;
        if (isExpected && isLast) return;
        // A body that is cut throws a TypeError. That is no news, since it happens to any log that is quiet for long.
        if (!isExpected && !(error instanceof TypeError))
          warn(`${describeFailure(log, error)}; trying again`);
      }
      await pause(backoffMs(RETRY, tries), signal);
    }
  }
}

/** Merges sources that are each in order, and holds one line of each. */
async function* mergeByTime(sources: readonly AsyncIterator<LogLine>[]): AsyncGenerator<LogLine> {
  const heads = new TinyQueue<{ line: LogLine; source: AsyncIterator<LogLine> }>(
    [],
    (a, b) => a.line.timeMs - b.line.timeMs,
  );
  const advance = async (source: AsyncIterator<LogLine>): Promise<void> => {
    const next = await source.next();
    if (!next.done) heads.push({ line: next.value, source });
  };
  await Promise.all(sources.map(advance));
  for (let head; (head = heads.pop()); await advance(head.source)) yield head.line;
}

function selectorOf(cluster: Cluster): string {
  return Object.entries(labelsOf(cluster))
    .map((label) => label.join('='))
    .join();
}

function isRefusal(error: unknown): boolean {
  return statusOf(error) === 401 || statusOf(error) === 403;
}

function toUserError(error: unknown): UserError {
  return new UserError(statusOf(error) === 403 ? `${messageOf(error)}; ${RIGHTS}` : messageOf(error));
}

function describeFailure({ pod }: PodLog, error: unknown): string {
  return `cannot read the log of ${pod.metadata.name}: ${messageOf(error)}`;
}

function withoutRepeats(notify: (message: string) => void): (message: string) => void {
  let last: string | undefined;
  return (message) => {
    if (message !== last) notify(message);
    last = message;
  };
}
