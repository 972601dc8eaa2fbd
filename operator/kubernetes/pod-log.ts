import { MAIN_CONTAINER } from '../api/pod-overrides.ts';
import { type LogLine, type LogRequest, splitLines } from '../platform/logs.ts';
import { type ApiClient, ignoreStatus } from './api-client.ts';
import type { Pod } from './pods.ts';

/** The kubelet puts this before each line when it is asked for timestamps. */
const TIMESTAMP = /^(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)(?:\.(\d{1,9}))?(Z|[+-]\d\d:\d\d) /;
const NS_PER_MS = 1_000_000n;

/** Reads the log of one pod, across broken connections and restarts of its container, and gives each line once. */
export class PodLog {
  /** The owner keeps this current. */
  pod: Pod;

  readonly #client: ApiClient;
  readonly #request: LogRequest;
  /** This is the time of the latest line that was given, and the count of lines with that time. */
  #cursor = { timeNs: 0n, count: 0 };
  #restartsRead = 0;

  constructor(client: ApiClient, pod: Pod, request: LogRequest) {
    this.#client = client;
    this.pod = pod;
    this.#request = request;
  }

  /** A followed log ends when the container does, or the connection. */
  async *read(follow: boolean): AsyncGenerator<LogLine> {
    // One line is needed even if none is wanted, to know where to follow from.
    const { tailLines } = this.#request;
    const tail = follow || tailLines === undefined ? undefined : String(Math.max(tailLines, 1));
    const restarts = restartsOf(this.pod);
    if (restarts > this.#restartsRead) {
      // The last words of a container that crashed say why. The kubelet may have dropped them.
      const previous = await this.#open({ previous: 'true', tailLines: tail }).catch(ignoreStatus(400));
      if (previous) yield* this.#newLines(previous);
      this.#restartsRead = restarts;
    }
    yield* this.#newLines(await this.#open({ follow: String(follow), tailLines: tail }));
  }

  #open(query: Record<string, string | undefined>): Promise<AsyncIterable<string>> {
    const { namespace, name } = this.pod.metadata;
    const sinceMs = Math.max(Number(this.#cursor.timeNs / NS_PER_MS), this.#request.sinceMs ?? 0);
    // The API takes whole seconds.
    const sinceTime = sinceMs > 0 ? new Date(sinceMs).toISOString().replace(/\.\d+/, '') : undefined;
    return this.#client.stream(
      { kind: 'Pod', namespace, name, subresource: 'log' },
      { ...query, container: MAIN_CONTAINER, timestamps: 'true', sinceTime },
      this.#request.signal,
    );
  }

  async *#newLines(chunks: AsyncIterable<string>): AsyncGenerator<LogLine> {
    const given = { ...this.#cursor };
    for await (const stamped of splitLines(chunks)) {
      const [stamp, seconds, fraction = '', zone] = TIMESTAMP.exec(stamped) ?? [];
      // A line with no time is the kubelet's own, such as its complaint about a container that is gone.
      if (!stamp) continue;
      const timeNs = BigInt(Date.parse(`${seconds}${zone}`)) * NS_PER_MS + BigInt(fraction.padEnd(9, '0'));
      if (timeNs < given.timeNs || (timeNs === given.timeNs && given.count-- > 0)) continue;
      if (timeNs > this.#cursor.timeNs) this.#cursor = { timeNs, count: 0 };
      if (timeNs === this.#cursor.timeNs) this.#cursor.count++;
      const timeMs = Number(timeNs / NS_PER_MS);
      yield { member: this.pod.metadata.name, timeMs, text: stamped.slice(stamp.length) };
    }
  }
}

export function restartsOf({ status }: Pod): number {
  return status?.containerStatuses?.find(({ name }) => name === MAIN_CONTAINER)?.restartCount ?? 0;
}
