// Each test breaks one rule in the source, and expects the random simulation to lose something by it.
import { test } from 'vitest';
import { runMutant } from '../mutant.ts';

const WORLD = 'test/simulation/replication/world.ts';
const [DECIDE, DECISION, ELECTION] = ['decide', 'decision', 'election'].map(
  (name) => `operator/failover/${name}.ts`,
);
const SPEC = 'operator/api/shard-spec.ts';
const [REPLICA, MASTER, FOLLOWER, SET] = ['replica', 'master', 'follower', 'in-sync-set'].map(
  (name) => `runtime/broker/replication/${name}.ts`,
);

/** Each has a seed that finds it, where the search begins, and then its edits. */
const UNSAFE = {
  'a restarted master keeps its epoch': [
    34,
    [REPLICA, 'master.incarnation === self.incarnation', 'master.name === self.name'],
    [DECIDE, 'master.incarnation !== incarnation', 'false'],
  ],
  'a conflict does not restart the decision': [
    883,
    [
      WORLD,
      'resourceVersion !== this.stored.resourceVersion',
      'resourceVersion !== this.stored.resourceVersion && record.master && this.record',
    ],
  ],
  'a set is proposed before it holds what was acknowledged': [20, [SET, 'heldBy(wanted) < floor', 'false']],
  'writes do not wait for a proposed set': [1, [SET, 'Math.min(offset, heldBy(proposed))', 'offset']],
  'writes stop waiting for the recorded set once another is proposed': [
    1,
    [SET, 'heldBy(this.#recorded, minInSync)', 'heldBy(this.#proposed[0] ?? this.#recorded, minInSync)'],
  ],
  'the set shrinks below minInSync': [
    6,
    [MASTER, 'copies.length >= minInSync', 'true'],
    [MASTER, 'heldOffset(minInSync)', 'heldOffset(1)'],
    [DECIDE, 'proposal.inSync.length < policy.minInSync', 'false'],
  ],
  'a raised minInSync counts only once it is recorded': [
    4,
    [MASTER, 'heldOffset(minInSync)', 'heldOffset(1)'],
  ],
  'a new master serves before its epoch record is acknowledged': [
    0,
    [
      MASTER,
      'this.#epochOffset = log.end;',
      'this.commit = this.replicatedOffset = this.#epochOffset = log.end;',
    ],
  ],
  'an election fences too few disks': [
    8,
    ['runtime/control/shard.ts', 'inSync.length - (quorum ?? inSync.length) + 1', '1'],
  ],
  'a wish may choose a log that is behind': [153, [ELECTION, 'compareLogs(voter, candidate) > 0', 'false']],
  'the longest log wins, whatever its epoch': [2267, [ELECTION, 'one.lastEpoch - other.lastEpoch || ', '']],
  'an election shrinks a set that has a quorum': [8, [ELECTION, 'disksToFence(record) > 1', 'false']],
  'an election forgets the quorum': [
    8,
    [DECIDE, 'version: version + 1, inSync, quorum', 'version: version + 1, inSync'],
  ],
  'with no record, an election does not wait for every disk': [
    713,
    [ELECTION, 'if (absent.length === 0) return undefined;', 'if (replicas.length > 0) return undefined;'],
  ],
  'a disk is known by the name of its member': [
    6,
    [DECISION, '{ diskId }: Disk', '{ name }: Disk'],
    [DECISION, 'member.diskId === diskId', 'member.name === name'],
  ],
  'a divergent tail is not cut': [5, [FOLLOWER, 'else if (message.from < log.end)', 'else if (false)']],
  'an Async master takes its own disk for a quorum': [
    2,
    [REPLICA, 'this.#role.replicatedOffset', 'this.#role.commit'],
  ],
  'an old operator can read a set that has a quorum': [22, [SPEC, '...record, inSync: [],', '...record,']],
  'an old operator can read a proposal that has a quorum': [
    3365,
    [SET, 'this.#proposal?.quorum ? undefined : this.#proposal', 'this.#proposal'],
  ],
  'an old master inherits a set that has a quorum': [134, [ELECTION, '!isOldRelease(chosen)', 'true']],
  'the acks of a follower that has skipped count': [2, [FOLLOWER, 'log.skippedFrom && true', 'undefined']],
  'a skip ends before what was skipped is copied': [2, [FOLLOWER, '!log.awaitsBackfill', 'true']],
  'a log that lacks its start is elected, and copied without a snapshot': [
    20,
    [REPLICA, 'logDefect: log.defect,', ''],
    [WORLD, 'this.#snapshotIfNeeded(process);', ''],
  ],
};

/** These lose nothing, but stop writes while the operator is away. */
const UNAVAILABLE = {
  'a master proposes with no sign of the operator': [0, [SET, ' && !this.#isRenewed;', ' && false;']],
  'a restarted replica does not remember its master': [
    2,
    [REPLICA, 'this.assign(this.#savedRecord)', 'void 0'],
  ],
};

const MUTANTS = [
  ...Object.entries(UNSAFE).map(([name, [seed, ...edits]]) => ({ name, seed, edits, checks: 'safety' })),
  ...Object.entries(UNAVAILABLE).map(([name, [seed, ...edits]]) => ({ name, seed, edits, checks: 'all' })),
];
const FINDINGS = {
  safety: /Error: seed \d+: (lost|two contents|offset went back|too few copies|no state)/,
  all: /Error: seed \d+: no service without the operator/,
};

test.concurrent.for(MUTANTS)('$name', { timeout: 300_000 }, async (mutant, { expect, signal }) => {
  const { seed, edits, checks } = mutant;

  const run = runMutant(edits, ['test/simulation/replication/main.ts', String(seed), '3000', checks], signal);

  await expect(run).rejects.toThrow(FINDINGS[checks]);
});
