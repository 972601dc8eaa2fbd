import type { Examination, Findings } from '../model/examination.ts';
import type { RpcWorker } from './worker.ts';

const MAX_AT_ONCE = 8;

/** Tracks the examinations of one worker. */
export class Examinations {
  readonly #workerName: string;
  readonly #handle: RpcWorker;
  readonly #running = new Map<AbortController, { kind: Examination['kind']; findings: Promise<Findings> }>();

  constructor(workerName: string, handle: RpcWorker) {
    this.#workerName = workerName;
    this.#handle = handle;
  }

  get isEmpty(): boolean {
    return this.#running.size === 0;
  }

  /** A worker stands still while its heap is written. */
  get holdsWorker(): boolean {
    return this.#running.size > 0 && this.#running.values().some(({ kind }) => kind === 'heap');
  }

  async run(examination: Examination): Promise<Findings> {
    if (this.holdsWorker) throw new Error(`${this.#workerName} is writing a snapshot of its heap`);
    if (this.#running.size >= MAX_AT_ONCE)
      throw new Error(`${this.#workerName} has ${MAX_AT_ONCE} profiles running`);
    const finish = new AbortController();
    const findings = this.#handle.examine(examination, finish.signal);
    this.#running.set(finish, { kind: examination.kind, findings });
    const found = await findings;
    this.#running.delete(finish);
    if (found.failure) throw new Error(`${this.#workerName}: ${found.failure}`);
    return found;
  }

  /** Ends CPU profiles with what they have, and resolves once every examination is over. */
  async finish(): Promise<void> {
    for (const controller of this.#running.keys()) controller.abort();
    await Promise.all(this.#running.values().map(({ findings }) => findings));
  }
}
