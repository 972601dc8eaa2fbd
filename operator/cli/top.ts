import { isDependent } from '../api/kinds.ts';
import { setTimeout } from 'node:timers/promises';
import { REPORT_INTERVAL_MS } from '../../runtime/control/report.ts';
import { messageOf, UserError } from '../platform/errors.ts';
import {
  drawMembers,
  drawMethods,
  drawQueues,
  drawReplacements,
  drawStages,
  stateCauses,
} from './explanation-text.ts';
import { inspect } from './inspect.ts';
import { Members } from './members.ts';
import { say, titleOf } from './output.ts';
import { findResources, type PlaceOptions } from './resources.ts';
import { describeSizes } from './status.ts';

export interface TopOptions extends PlaceOptions {
  readonly once?: boolean;
}

/** Redraws the view until the command is interrupted. It prints one view if its output is a pipe. */
export async function top(name: string | undefined, options: TopOptions): Promise<void> {
  const isLive = process.stdout.isTTY && !options.once;
  for (;;) {
    const clusters = (await findResources(name, options)).filter((it) => !isDependent(it));
    if (clusters.length === 0) throw new UserError('there is no RpcCluster or BrokerCluster to show');
    const views = await Promise.all(
      clusters.map((cluster) =>
        Members.of(cluster, options).then(draw, (error: unknown) => messageOf(error)),
      ),
    );
    if (isLive) console.clear();
    say(views.join('\n\n'));
    if (!isLive) return;
    await setTimeout(REPORT_INTERVAL_MS);
  }
}

async function draw(members: Members): Promise<string> {
  const { tuning } = members.status;
  const found = await inspect(members, 1);
  return [
    [titleOf(members.resource), tuning && describeSizes(tuning)].filter(Boolean).join(': '),
    ...[drawMembers, drawMethods, drawStages, drawReplacements, drawQueues].map((drawPart) =>
      drawPart(found),
    ),
    stateCauses(found, tuning, members.tuningMode),
  ]
    .filter(Boolean)
    .join('\n\n');
}
