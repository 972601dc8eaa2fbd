// Each test breaks one rule in a copy of the source, and expects the random simulation to lose something by it.
import { execFile } from 'node:child_process';
import { cp, mkdir, mkdtemp, readFile, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { expect, onTestFinished, test } from 'vitest';

const ROOT = join(import.meta.dirname, '../../..');
const [POP_POLICY, LEASES] = ['runtime/broker/features/pop-policy.ts', 'runtime/broker/state/leases.ts'];
const SOURCES = [
  'runtime/broker/replication',
  POP_POLICY,
  LEASES,
  'runtime/broker/model',
  'runtime/control',
  'operator/failover',
  'test/simulation',
];
const [DECIDE, WORLD] = ['operator/failover/decide.ts', 'test/simulation/replication/world.ts'];
const [REPLICA, MASTER, FOLLOWER] = ['replica', 'master', 'follower'].map(
  (name) => `runtime/broker/replication/${name}.ts`,
);

const MUTANTS = {
  '1. a restarted master keeps its epoch': [
    [REPLICA, 'master.incarnation === self.incarnation', 'master.name === self.name'],
    [DECIDE, 'master.incarnation !== incarnation', 'false'],
  ],
  '2. a conflict does not restart the decision': [
    [
      WORLD,
      'resourceVersion !== this.stored.resourceVersion',
      'resourceVersion !== this.stored.resourceVersion && record.master && this.record',
    ],
  ],
  '3. a replica is recorded before it is waited on': [
    [MASTER, "for (const peer of wanted) peer.standing = 'member';", ''],
    [MASTER, "if (peer.standing !== 'outside') everywhere", "if (peer.standing === 'member') everywhere"],
  ],
  '3. a replica is not waited on before its removal is recorded': [
    [
      MASTER,
      "if (peer.standing !== 'outside') everywhere",
      "if (peer.standing !== 'outside' && isHealthy(peer)) everywhere",
    ],
  ],
  '4. the set shrinks below minInSync': [
    [
      WORLD,
      'new Process(self, this.disks.get(name)!, this.policy,',
      'new Process(self, this.disks.get(name)!, { ...this.policy, minInSync: 1 },',
    ],
    [DECIDE, 'proposal.inSync.length < policy.minInSync', 'false'],
  ],
  '5. a new master serves before its epoch record is acknowledged': [
    [MASTER, 'this.#epochOffset = around.log.end;', 'this.commit = this.#epochOffset = around.log.end;'],
  ],
  '6. with no record, an election does not wait for every disk': [
    [
      DECIDE,
      'return members.filter((name) => !replicas.some((replica) => replica.name === name));',
      'return replicas.length > 0 ? [] : [...members];',
    ],
  ],
  '6. a disk is known by the name of its member': [
    [
      DECIDE,
      '{ diskId }: Disk): boolean {\n  return record.inSync.some((member) => member.diskId === diskId);',
      '{ name }: Disk): boolean {\n  return record.inSync.some((member) => member.name === name);',
    ],
  ],
  'a divergent tail is not cut': [[FOLLOWER, 'else if (message.from < log.end)', 'else if (false)']],
  'an ack leaves its lease': [[LEASES, 'if (at >= 0) cursor.leases.splice(at, 1);', '']],
  'a delivery is not counted': [[LEASES, 'else cursor.leases[at] = lease;', '']],
};

test.for(Object.entries(MUTANTS))('%s', { timeout: 300_000 }, async ([, edits]) => {
  await mkdir(join(ROOT, 'build'), { recursive: true });
  const copy = await mkdtemp(join(ROOT, 'build/mutant-'));
  onTestFinished(() => rm(copy, { recursive: true }));
  for (const folder of SOURCES) await cp(join(ROOT, folder), join(copy, folder), { recursive: true });
  for (const [file, sound, broken] of edits) {
    const source = await readFile(join(copy, file), 'utf8');
    expect(source).toContain(sound);
    await writeFile(join(copy, file), source.replace(sound, broken));
  }

  const run = promisify(execFile)(
    process.execPath,
    ['test/simulation/replication/main.ts', '0', '3000', 'safety'],
    {
      cwd: copy,
    },
  );

  await expect(run).rejects.toThrow(/Error: seed \d+: (lost|two contents|offset went back|popped twice)/);
});
