import type { Report } from '../../runtime/control/report.ts';
import { maxBy } from './figures.ts';

/** A new pod has yet to see how long a slow method takes, so it is judged by what the other pods have seen. */
export function shareHistory<Member extends { readonly report: Report }>(
  members: readonly Member[],
): Member[] {
  const known = Map.groupBy(
    members.flatMap(({ report }) => report.load.states).filter(({ usualMs }) => usualMs !== undefined),
    ({ name }) => name,
  );
  return members.map((member) => {
    const { report } = member;
    const states = report.load.states.map((state) => {
      if (state.usualMs !== undefined) return state;
      const { usualMs } = maxBy(known.get(state.name) ?? [], (it) => it.usualMs!) ?? {};
      const isUsual = usualMs !== undefined && state.quietMs < 2 * usualMs;
      return isUsual ? { ...state, usualMs, overdue: 0, hung: 0, spinningMs: 0 } : { ...state, usualMs };
    });
    return { ...member, report: { ...report, load: { ...report.load, states } } };
  });
}
