import { z } from 'zod';
import { InSyncSet, ShardRecord } from '../../runtime/control/shard.ts';

/**
 * A record as it is stored. Release 0.1 takes every disk in `inSync` to hold every acknowledged write, so a set
 * with a quorum is stored in a field of its own. An operator or a CRD that drops that field is left with an unknown
 * set, and an election then waits for every disk.
 */
export const ShardSpec = ShardRecord.extend({
  inSync: InSyncSet.describe(
    'The disks that each hold every acknowledged write. If it is empty and there is no `quorum`, an election waits for every disk.',
  ),
  quorum: z
    .object({
      inSync: InSyncSet.describe('The in-sync set.'),
      size: z.int().min(1).describe('How many of its disks hold each acknowledged write.'),
    })
    .optional()
    .describe('Takes the place of `inSync` while writes wait for only some of the in-sync set.'),
});
export type ShardSpec = z.infer<typeof ShardSpec>;

export function toSpec({ quorum, ...record }: ShardRecord): ShardSpec {
  if (quorum === undefined) return record;
  return { ...record, inSync: [], quorum: { inSync: record.inSync, size: quorum } };
}

export function fromSpec({ quorum, ...spec }: ShardSpec): ShardRecord {
  return quorum ? { ...spec, inSync: quorum.inSync, quorum: quorum.size } : spec;
}
