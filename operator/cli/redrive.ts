import { type Command, Redriven } from '../../runtime/control/messages.ts';
import { UserError } from '../platform/errors.ts';
import { Members } from './members.ts';
import { say } from './output.ts';
import type { PlaceOptions } from './resources.ts';

export interface RedriveOptions extends PlaceOptions {
  readonly count?: number;
  readonly dryRun?: boolean;
}

export async function redrive(name: string, group: string, options: RedriveOptions): Promise<void> {
  const members = await Members.find(name, options, 'BrokerCluster');
  const limit = options.dryRun ? 0 : (options.count ?? Number.MAX_SAFE_INTEGER);
  let [redriven, left, exists] = [0, 0, false];
  for (const shard of members.shards) {
    using channel = await members.connect(members.masterOf(shard.name));
    let step: Redriven | null = null;
    do {
      const { before, topicId }: Partial<Redriven> = step ?? {};
      const command: Command = { name: 'redrive', group, before, topicId, maxCount: limit - redriven };
      step = Redriven.nullable().parse(await channel.command(command));
      redriven += step?.count ?? 0;
    } while (step && step.left > 0 && redriven < limit);
    left += step?.left ?? 0;
    exists ||= step !== null;
  }
  if (!exists) throw new UserError(`the consumer group "${group}" does not exist`);
  say(
    options.dryRun
      ? `${group} has ${left} dead letters to redrive`
      : `redrove ${redriven} dead letters to ${group}; ${left} are left`,
  );
}
