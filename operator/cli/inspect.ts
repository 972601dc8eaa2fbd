import { Backlog, Inspection } from '../../runtime/control/messages.ts';
import type { BusyCode } from '../../runtime/control/profile.ts';
import { REPORT_INTERVAL_MS } from '../../runtime/control/report.ts';
import { troublesOf } from '../control/troubles.ts';
import { messageOf } from '../platform/errors.ts';
import { type Evidence, explain, type Explanation } from '../tuning/explain.ts';
import { duration } from '../tuning/figures.ts';
import type { Members } from './members.ts';

const ANSWER_TIMEOUT_MS = 5000;
const SILENT_MS = 3 * REPORT_INTERVAL_MS;

export interface ClusterExplanation extends Explanation {
  /**
   * These say why the cluster is not Ready, which groups' members subscribe differently, and which members did not
   * answer.
   */
  readonly troubles: readonly string[];
  /** `explain` adds this when workers are the limit, or one is stuck. */
  readonly busyCode?: readonly (BusyCode & { readonly member: string })[];
}

/** Asks every member for its reports of the last few seconds. A member that does not answer is listed as a trouble. */
export async function inspect(members: Members, windows?: number): Promise<ClusterExplanation> {
  const troubles = troublesOf(members.status.conditions);
  const answers = await Promise.all(
    (members.status.members ?? []).map(async (member): Promise<Evidence[]> => {
      try {
        if (member.pid === undefined) throw new Error(`${member.name}: the operator cannot reach it`);
        const inspection = Inspection.parse(
          await members.command(member, { name: 'inspect' }, ANSWER_TIMEOUT_MS),
        );
        if (inspection.silentMs > SILENT_MS)
          throw new Error(
            `${member.name}: its scheduler's thread has been blocked for ${duration(inspection.silentMs)}, so it serves nothing`,
          );
        const backlogs =
          member.role === 'master'
            ? await members.command(member, { name: 'backlogs' }, ANSWER_TIMEOUT_MS)
            : [];
        return [{ member: member.name, ...inspection, backlogs: Backlog.array().parse(backlogs) }];
      } catch (error) {
        troubles.push(messageOf(error));
        return [];
      }
    }),
  );
  return { ...explain(answers.flat(), members.status.tuning?.pastKnee, windows), troubles };
}
