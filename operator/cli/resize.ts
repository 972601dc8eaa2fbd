import type { PoolSizes } from '../../runtime/control/settings.ts';
import type { Cluster } from '../api/kinds.ts';
import { validateResource } from '../api/validate.ts';
import { boundsOf } from '../control/cluster-bounds.ts';
import { UserError } from '../platform/errors.ts';
import { Members } from './members.ts';
import { say, titleOf } from './output.ts';
import type { PlaceOptions } from './resources.ts';
import { describeSizes } from './status.ts';

const LIMIT_MS = 30_000;
const FIELDS = { handlers: 'spec.scheduler.handlers', ioThreads: 'spec.ioThreads', workers: 'spec.workers' };

export interface ResizeOptions extends PlaceOptions, Partial<PoolSizes> {
  readonly auto?: boolean;
}

/** Sends the pin to one member. The operator reads it in that member's report and passes it to the others. */
export async function resize(name: string, options: ResizeOptions): Promise<void> {
  const pools = (Object.keys(FIELDS) as (keyof PoolSizes)[]).filter((pool) => options[pool] !== undefined);
  if (pools.length === 0 && !options.auto)
    throw new UserError('give --handlers, --io-threads, --workers or --auto');
  const members = await Members.find(name, options);
  const { resource } = members;
  const checked = validateResource(resource.kind as Cluster['kind'], resource);
  if ('errors' in checked) throw new UserError(`${titleOf(resource)} is not valid; sluice status says why`);
  for (const pool of pools) {
    const { min, max } = boundsOf(checked.value)[pool];
    if (max === 0) throw new UserError('a broker has no workers');
    if (options[pool]! < min || options[pool]! > max)
      throw new UserError(
        `${titleOf(resource)} allows ${min} to ${max} ${pool}; change ${FIELDS[pool]} to have ${options[pool]}`,
      );
  }

  await members.command(members.reachable()[0]!, {
    name: 'pin',
    sizes: Object.fromEntries(pools.map((pool) => [pool, options[pool]])),
  });
  await members.waitUntil('the operator to apply it', LIMIT_MS, () => {
    const { pinned = [], ...sizes } = members.status.tuning ?? {};
    return (
      pinned.length === pools.length &&
      pools.every((pool) => pinned.includes(pool) && (sizes as PoolSizes)[pool] === options[pool])
    );
  });
  say(
    `${titleOf(resource)}: ${describeSizes(members.status.tuning!)}; pinned: ${pools.join(', ') || 'none'}`,
  );
}
