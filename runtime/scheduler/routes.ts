import { shareOfMethod, SPLIT_EXECUTORS } from '../control/executors.ts';
import type { CallClass, Route } from './call.ts';

const BY_ACCESS = {
  Write: [SPLIT_EXECUTORS.Write],
  Read: [SPLIT_EXECUTORS.Read],
  Scan: [SPLIT_EXECUTORS.Scan, SPLIT_EXECUTORS.Read],
};
const BY_PRIORITY = {
  Normal: [],
  High: ['priority'],
  Replication: ['replication'],
  MetaTransition: ['metaTransition'],
};

/** Returns the executors that may serve a class of calls before `default`, in order of preference. */
export function candidatesFor({ name, executor, priority, access }: CallClass): string[] {
  return [
    ...(executor === undefined ? [] : [executor]),
    ...BY_PRIORITY[priority],
    shareOfMethod(name),
    ...BY_ACCESS[access],
  ];
}

/**
 * Decides which executor serves each class of call. Classes come from declarations and never from callers, so they are
 * bounded.
 */
export class Routes {
  readonly #byCandidates = new Map<string, Route>();
  #executors: readonly string[] = [];

  of(callClass: CallClass): Route {
    const candidates = candidatesFor(callClass);
    const key = candidates.join(' ');
    const route = this.#byCandidates.get(key) ?? {
      candidates,
      running: 0,
      executorIndex: this.#choose(candidates),
    };
    this.#byCandidates.set(key, route);
    return route;
  }

  /**
   * Assigns each class to one of the executors, of which the first is the default. It returns how many calls run on
   * each.
   */
  assign(executors: readonly string[]): number[] {
    this.#executors = executors;
    const running = executors.map(() => 0);
    for (const route of this.#byCandidates.values()) {
      route.executorIndex = this.#choose(route.candidates);
      running[route.executorIndex]! += route.running;
    }
    return running;
  }

  #choose(candidates: readonly string[]): number {
    return candidates.map((name) => this.#executors.indexOf(name)).find((index) => index >= 0) ?? 0;
  }
}
