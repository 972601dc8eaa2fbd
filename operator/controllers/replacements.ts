import { KEPT_REPLACEMENTS } from '../../runtime/control/replacement.ts';
import type { ReplacementStatus } from '../api/status.ts';
import type { MemberView } from '../control/live-cluster.ts';

/**
 * Returns the latest lost workers, the oldest first. Those that the status already lists stay after their pods have
 * gone.
 */
export function listReplacements(
  members: readonly Pick<MemberView, 'name' | 'report'>[],
  previous: readonly ReplacementStatus[] = [],
): ReplacementStatus[] | undefined {
  const reported = members.flatMap(({ name: member, report }) =>
    (report?.load.replacements ?? []).map(({ agoMs: _agoMs, ...replacement }) => ({
      member,
      ...replacement,
    })),
  );
  const byKey = new Map([...previous, ...reported].map((it) => [`${it.time} ${it.member} ${it.worker}`, it]));
  const latest = [...byKey.keys()].sort().slice(-KEPT_REPLACEMENTS);
  return latest.length > 0 ? latest.map((key) => byKey.get(key)!) : undefined;
}
