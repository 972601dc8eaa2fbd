import { backoffMs, type BackoffPolicy } from '../../runtime/control/backoff.ts';

export interface WorkQueueOptions<Key> {
  readonly identify: (key: Key) => string;
  /** Does the work for a key. It may return a delay in milliseconds, after which the key runs again. */
  readonly work: (key: Key) => Promise<number | undefined>;
  readonly onError: (key: Key, error: unknown) => void;
  readonly concurrency: number;
  readonly backoff: BackoffPolicy;
}

/**
 * Queues keys for work. Duplicates merge, a key never runs twice at once, and a key that is added while it runs will
 * run again.
 */
export class WorkQueue<Key> {
  readonly #options: WorkQueueOptions<Key>;
  readonly #waiting = new Map<string, Key>();
  readonly #running = new Map<string, Promise<void>>();
  readonly #timers = new Map<string, NodeJS.Timeout>();
  readonly #failures = new Map<string, number>();
  #state: 'new' | 'started' | 'stopped' = 'new';

  constructor(options: WorkQueueOptions<Key>) {
    this.#options = options;
  }

  add(key: Key): void {
    this.#waiting.set(this.#options.identify(key), key);
    // Dispatch is deferred, so that a caller is never re-entered by the work that it asked for.
    queueMicrotask(() => this.#dispatch());
  }

  start(): void {
    if (this.#state === 'new') this.#state = 'started';
    this.#dispatch();
  }

  async stop(): Promise<void> {
    this.#state = 'stopped';
    await Promise.all(this.#running.values());
    for (const timer of this.#timers.values()) clearTimeout(timer);
  }

  #dispatch(): void {
    for (const [id, key] of this.#waiting) {
      if (this.#state !== 'started' || this.#running.size >= this.#options.concurrency) return;
      if (this.#running.has(id)) continue;
      this.#waiting.delete(id);
      const run = this.#run(id, key).finally(() => {
        this.#running.delete(id);
        this.#dispatch();
      });
      this.#running.set(id, run);
    }
  }

  async #run(id: string, key: Key): Promise<void> {
    clearTimeout(this.#timers.get(id));
    this.#timers.delete(id);
    let delayMs: number | undefined;
    try {
      delayMs = await this.#options.work(key);
      this.#failures.delete(id);
    } catch (error) {
      const failures = (this.#failures.get(id) ?? 0) + 1;
      this.#failures.set(id, failures);
      delayMs = backoffMs(this.#options.backoff, failures);
      this.#options.onError(key, error);
    }
    if (delayMs === undefined) return;
    const timer = setTimeout(() => this.add(key), delayMs);
    this.#timers.set(id, timer);
  }
}
