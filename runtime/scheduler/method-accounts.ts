import type { MethodLoad } from '../control/report.ts';
import type { CallClass, Route, Tally } from './call.ts';
import type { Routes } from './routes.ts';

interface Account {
  readonly callClass: CallClass;
  readonly route: Route;
  readonly tally: Tally;
}

const NOTHING: Tally = {
  arrived: 0,
  unserved: 0,
  completed: 0,
  cancelled: 0,
  late: 0,
  lateOnThread: 0,
  lateHeldUp: 0,
  failed: 0,
  waitMs: 0,
  runMs: 0,
  bytes: 0,
};

/** Keeps each method's route and counts. Methods come from declarations and never from callers, so they are bounded. */
export class MethodAccounts {
  readonly #routes: Routes;
  readonly #byName = new Map<string, Account>();

  constructor(routes: Routes) {
    this.#routes = routes;
  }

  of(callClass: CallClass): Account {
    const known = this.#byName.get(callClass.name);
    if (known?.callClass === callClass) return known;
    const account = { callClass, route: this.#routes.of(callClass), tally: known?.tally ?? { ...NOTHING } };
    this.#byName.set(callClass.name, account);
    return account;
  }

  /** Returns what each method did since this was last called. */
  take(executors: readonly { readonly name: string }[]): MethodLoad[] {
    return [...this.#byName.values()].map(({ callClass: { name, access }, route, tally }) => {
      const load = { name, access, executor: executors[route.executorIndex]!.name, ...tally, threadMs: 0 };
      Object.assign(tally, NOTHING);
      return load;
    });
  }
}
