import type { WorkerRow } from '../../control/messages.ts';
import { type Problem, toProblem } from '../../control/report.ts';
import { TurnBatch } from '../../io/turn-batch.ts';
import type { Declaration } from '../messages.ts';
import type { CrewContext } from './crew.ts';
import { Generation, type Lanes } from './generation.ts';
import type { Job, Place, PooledWorker } from './pooled-worker.ts';

/** Each holds a full set of workers until its last call ends. */
const MAX_OLD_GENERATIONS = 8;

export interface WorkforceListener {
  lanesFor(declaration: Declaration): Lanes;
  /** The current generation, or its declaration, is a new one. */
  switched(): void;
  roomChanged(): void;
  /** `isServing` or `problem` may be different. */
  changed(): void;
}

/** All of a pod's workers. A reload starts a whole new generation, and switches to it only once it serves. */
export class Workforce {
  current: Generation;
  readonly #context: CrewContext;
  readonly #listener: WorkforceListener;
  /** Reviewed at the end of the turn, so that no pool is changed from inside one of its own steps. */
  readonly #changes = new TurnBatch<void>(() => this.#review());
  #reloading: { generation: Generation; done: PromiseWithResolvers<void> } | undefined;
  #old: Generation[] = [];
  #reloadProblem: Problem | undefined;
  #hasServed = false;
  #workers: number;
  #stopped: PromiseWithResolvers<void> | undefined;

  constructor(context: CrewContext, listener: WorkforceListener, workers: number) {
    this.#context = context;
    this.#listener = listener;
    this.#workers = workers;
    this.current = this.#createGeneration();
  }

  get isServing(): boolean {
    return this.#hasServed && this.current.shared.canServe;
  }

  get problem(): Problem | undefined {
    return this.current.problem ?? this.#reloadProblem;
  }

  get workers(): PooledWorker[] {
    return this.#generations.flatMap(({ pools }) => pools.flatMap(({ crew }) => [...crew.workers]));
  }

  /** Every job that holds a handler, and where it stands. */
  locateJobs(now: number): (Place & { readonly job: Job })[] {
    const placed = this.workers.flatMap((worker) => {
      const jobs = worker.jobs.filter((job) => job.worker === worker);
      return worker.locate(jobs, now).map((place, at) => ({ ...place, job: jobs[at]! }));
    });
    const held = this.#generations.flatMap(({ pools }) => pools.flatMap((pool) => pool.held));
    return [
      ...placed,
      ...held.map((job) => ({ hasThread: false, onThreadMs: 0, blockedMs: 0, isHeldUp: true, job })),
    ];
  }

  get #generations(): Generation[] {
    return [this.current, ...(this.#reloading ? [this.#reloading.generation] : []), ...this.#old];
  }

  resize(workers: number): void {
    this.#workers = workers;
    if (this.#stopped) return;
    for (const generation of [this.current, this.#reloading?.generation])
      generation?.shared.resize(workers, false);
  }

  /** The settings have changed. */
  replan(): void {
    for (const generation of [this.current, this.#reloading?.generation])
      if (generation) this.#plan(generation);
  }

  /** Rejects, and keeps the present workers, if the module does not load. A second call starts the first over. */
  reload(): Promise<void> {
    if (this.#stopped) return Promise.reject(new Error('the pod is shutting down'));
    if (this.#old.length >= MAX_OLD_GENERATIONS)
      return Promise.reject(
        new Error(`the workers of ${MAX_OLD_GENERATIONS} earlier reloads are still finishing their calls`),
      );
    if (this.#reloading) this.#retire(this.#reloading.generation);
    const done = this.#reloading?.done ?? Promise.withResolvers<void>();
    this.#reloading = { generation: this.#createGeneration(), done };
    return done.promise;
  }

  list(): WorkerRow[] {
    const now = performance.now();
    return this.#generations
      .flatMap(({ pools }) => pools)
      .flatMap(({ serves, crew }) =>
        [...crew.workers].map(({ name, state, pid, load, vitals, bornAt }) => ({
          name,
          serves,
          state: state === 'ending' ? 'retiring' : state,
          pid,
          calls: load,
          memoryBytes: vitals.memoryBytes,
          uptimeMs: Math.round(now - bornAt),
        })),
      );
  }

  /** Resolves once every worker has finished its calls and run its stop hook. */
  stop(): Promise<void> {
    this.#stopped ??= Promise.withResolvers();
    this.#reloading?.done.reject(new Error('the pod is shutting down'));
    for (const generation of this.#generations) generation.close();
    this.#changes.add();
    return this.#stopped.promise;
  }

  #createGeneration(): Generation {
    const generation = new Generation(this.#context, {
      declared: () => {
        this.#plan(generation);
        if (generation === this.current) this.#listener.switched();
      },
      roomChanged: () => this.#listener.roomChanged(),
      changed: () => this.#changes.add(),
    });
    generation.shared.resize(this.#workers, false);
    return generation;
  }

  #plan(generation: Generation): void {
    const { declaration } = generation;
    if (declaration && !this.#stopped) generation.setLanes(this.#listener.lanesFor(declaration));
  }

  #review(): void {
    this.#old = this.#old.filter(({ pools }) => !pools.every((pool) => pool.isClosed));
    if (this.#stopped) return this.workers.length === 0 ? this.#stopped.resolve() : undefined;
    if (this.#reloading) this.#reviewReload(this.#reloading.generation, this.#reloading.done);
    this.#hasServed ||= this.current.isComplete;
    this.#listener.changed();
  }

  #reviewReload(generation: Generation, done: PromiseWithResolvers<void>): void {
    const { problem } = generation;
    if (!problem && !generation.isComplete) return;
    this.#reloading = undefined;
    this.#retire(problem ? generation : this.current);
    if (problem) {
      this.#reloadProblem = toProblem('ReloadFailed', `${problem.message}; the earlier workers go on`);
      return done.reject(new Error(this.#reloadProblem.message));
    }
    this.current = generation;
    this.#reloadProblem = undefined;
    this.#listener.switched();
    done.resolve();
  }

  #retire(generation: Generation): void {
    generation.close();
    this.#old.push(generation);
  }
}
