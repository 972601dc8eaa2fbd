import { Members } from './members.ts';
import { say } from './output.ts';
import type { PlaceOptions } from './resources.ts';

/** Reloads the members in turn and stops at the first that fails, so that the rest never load the bad code. */
export async function reload(name: string, options: PlaceOptions): Promise<void> {
  const members = await Members.find(name, options, 'RpcCluster');
  for (const member of members.reachable()) {
    await members.command(member, { name: 'reload' });
    say(`${member.name} reloaded`);
  }
}
