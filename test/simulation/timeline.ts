// Simulated time. One step runs at a time, and the promises that it resolves run before the next.
import TinyQueue from 'tinyqueue';

/** A run that takes more steps than this is in a loop. */
const MAX_STEPS = 400_000;

/** A process. Its steps are dropped once it has ended, and wait while it is frozen. */
export interface Actor {
  readonly hasEnded: boolean;
  readonly frozenSteps: (() => void)[] | undefined;
  run?(work: () => void): void;
}

class Step {
  readonly atMs: number;
  readonly order: number;
  readonly actor: Actor | undefined;
  readonly isInput: boolean;
  work: (() => void) | undefined;

  constructor(atMs: number, order: number, work: () => void, actor: Actor | undefined, isInput: boolean) {
    this.atMs = atMs;
    this.order = order;
    this.actor = actor;
    this.isInput = isInput;
    this.work = work;
  }

  cancel() {
    this.work = undefined;
  }
}

export class Timeline {
  nowMs = 0;
  skippedMs = 0;
  lastSkipEndMs = -Infinity;
  steps = 0;
  readonly #queue = new TinyQueue<Step>([], (a, b) => a.atMs - b.atMs || a.order - b.order);
  #scheduled = 0;
  #inputsUnderWay = 0;
  #skip: { readonly ms: number; readonly done: () => void } | undefined;
  #end: { readonly error?: unknown } | undefined;

  timer(delayMs: number, work: () => void, actor?: Actor) {
    const step = new Step(this.nowMs + delayMs, this.#scheduled++, work, actor, false);
    this.#queue.push(step);
    return step;
  }

  /** Schedules the arrival of a packet, or the end of a disk's work. */
  input(delayMs: number, work: () => void, actor?: Actor) {
    this.#inputsUnderWay++;
    this.#queue.push(new Step(this.nowMs + delayMs, this.#scheduled++, work, actor, true));
  }

  sleep(ms: number) {
    return new Promise<void>((resolve) => this.timer(ms, resolve));
  }

  /** Lets time pass at no cost, at the next moment when no input is under way. Every timer in between fires late. */
  skip(ms: number) {
    return new Promise<void>((done) => (this.#skip = { ms, done }));
  }

  /** Ends the run. Unlike a throw, this cannot be caught by the code under test. */
  fail(error: unknown) {
    this.#end ??= { error };
  }

  /** Takes steps until the story ends. */
  async run(story: () => Promise<void>) {
    story().then(
      () => (this.#end ??= {}),
      (error: unknown) => this.fail(error),
    );
    await new Promise<void>((resolve) => {
      // A tick that is asked for by a microtask runs only when no microtask is left.
      const resolved = Promise.resolve();
      const afterPromises = () => process.nextTick(next);
      const next = () => {
        if (this.#end) return resolve();
        try {
          this.#step();
        } catch (error) {
          this.fail(error);
        }
        void resolved.then(afterPromises);
      };
      void resolved.then(afterPromises);
    });
    if (this.#end?.error) throw this.#end.error as Error;
  }

  #step() {
    if (++this.steps > MAX_STEPS) throw new Error(`the run is not over after ${MAX_STEPS} steps`);
    if (this.#skip && this.#inputsUnderWay === 0) {
      this.nowMs += this.#skip.ms;
      this.skippedMs += this.#skip.ms;
      this.lastSkipEndMs = this.nowMs;
      this.#skip.done();
      this.#skip = undefined;
      return;
    }
    let step = this.#queue.pop()!;
    while (!step.work) step = this.#queue.pop()!;
    const { actor } = step;
    if (step.isInput) this.#inputsUnderWay--;
    this.nowMs = Math.max(this.nowMs, step.atMs);
    if (actor?.hasEnded) return;
    if (actor?.frozenSteps) actor.frozenSteps.push(() => step.work?.());
    else if (actor?.run) actor.run(step.work);
    else step.work();
  }
}
