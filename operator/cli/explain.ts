import { duration } from '../tuning/figures.ts';
import {
  drawMethods,
  drawQueues,
  drawReplacements,
  drawSlowCalls,
  drawStages,
  stateCauses,
} from './explanation-text.ts';
import { inspect } from './inspect.ts';
import { Members } from './members.ts';
import { show, titleOf } from './output.ts';
import type { ReadOptions } from './resources.ts';

export interface ExplainOptions extends ReadOptions {
  readonly at?: string;
  readonly since?: string;
}

export async function explain(name: string, options: ExplainOptions): Promise<void> {
  const members = await Members.find(name, options);
  const { tuning } = members.status;
  show(options, { ...(await inspect(members)), tuning }, (found) =>
    [
      `${titleOf(members.resource)}, over the last ${duration(found.windowMs)}`,
      ...[drawStages, drawMethods, drawSlowCalls, drawReplacements, drawQueues].map((draw) => draw(found)),
      stateCauses(found, tuning, members.tuningMode),
    ]
      .filter(Boolean)
      .join('\n\n'),
  );
}
