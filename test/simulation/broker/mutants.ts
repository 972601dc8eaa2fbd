import { edit, type Mutant } from '../mutant.ts';
import type { Mix } from './mix.ts';

const THREE = { members: ['a', 'b', 'c'], minInSync: 2, mode: 'Sync' as const };
const ONE = { members: ['a'], minInSync: 1, mode: 'Sync' as const };
const LONG = { faultMs: [9000], stormMs: 11_000, faultGapMs: 2500 };
const CRASHES: Partial<Mix> = {
  ...ONE,
  faults: ['powerCut'],
  faultMs: [50],
  faultGapMs: 300,
  flushMs: 100,
  producers: ['plain'],
  sendGapMs: 150,
};

const FLOOD: Partial<Mix> = {
  ...ONE,
  faults: ['absentOperator'],
  producers: ['plain'],
  groups: ['pop'],
  remakes: false,
  hasLateConsumers: true,
  stormMs: 5000,
  sendGapMs: 20,
  maxBodyBytes: 24_576,
  sizeBytes: 2 ** 20,
};

const ROT: Partial<Mix> = {
  ...FLOOD,
  ...THREE,
  sendGapMs: 150,
  maxBodyBytes: 8192,
  faultGapMs: 500,
  faultMs: [50],
  cacheBytes: 0,
};

export const MUTANTS: Record<string, Mutant<Mix>> = {
  'a body is read without its checksum': {
    breaks: 'wrong read',
    edits: [edit('model/record', "verdict !== 'sound' || !isMessage(recordType(bytes, position))", 'true')],
    mix: { ...ROT, ...ONE, faults: ['lostRecord'] },
  },
  'no peer is asked for a damaged record': {
    breaks: 'lost',
    edits: [edit('replication/replicator', 'store.repairs.copies = this;', '')],
    mix: { ...ROT, faults: ['rottenRecord'], hasLateConsumers: false },
  },
  'a backfill leaves out the open transactions': {
    breaks: 'lost',
    edits: [
      edit(
        'store/pages',
        'if (offset >= start && offset < end)',
        'if (offset >= start && offset < end && type !== RecordType.prepared)',
      ),
      edit('store/pages', 'DamagedLogError, recordSize', 'DamagedLogError, RecordType, recordSize'),
    ],
    mix: {
      ...ROT,
      faults: ['wipe'],
      producers: ['transaction', 'plain'],
      retentionMs: 500,
      hasLateConsumers: false,
      stormMs: 9000,
      faultGapMs: 4000,
    },
  },
  'a lost message stops every queue': {
    breaks: 'never consumed',
    edits: [
      edit(
        'store/reader',
        'maxCount: number): Promise<FileEntries> {',
        'maxCount: number): Promise<FileEntries> { if ((this.met ??= this.#parts.repairs.unrepaired)) throw this.met;',
      ),
    ],
    mix: { ...ROT, ...ONE, faults: ['lostRecord'], queues: 2 },
  },
  "the cluster's retention does not wait for a declared group": {
    breaks: 'never consumed',
    edits: [
      edit('features/keepers', 'place, isProtected: this.#protected.has(group)', 'place, isProtected: false'),
    ],
    mix: { ...FLOOD, retentionMs: 500 },
  },
  "a topic's retention takes messages that are too young": {
    breaks: 'never consumed',
    edits: [
      edit('features/retention-policy', "'TopicRetention', ageMs }", "'TopicRetention', ageMs: ageMs / 4 }"),
    ],
    mix: { ...FLOOD, topicRetentionMs: 10_000 },
  },
  'what goes unread is not counted': {
    breaks: 'uncounted loss',
    edits: [edit('features/retention-policy', 'unread: unread || undefined,', '')],
    mix: { ...FLOOD, whenFull: 'DropOldest' },
  },
  'consumed messages do not make room': {
    breaks: 'space not freed',
    edits: [edit('features/retention-policy', ": ['Consumed']", ': []')],
    mix: FLOOD,
  },
  'a full volume refuses leases and acks as it does sends': {
    breaks: 'never consumed',
    edits: [
      edit(
        'master/log-journal',
        "if (kind === 'bookkeeping')",
        "if (kind === 'bookkeeping') [kind, bytes] = ['send', 32_768]; if (false)",
      ),
    ],
    mix: FLOOD,
  },
  'a replica frees no space': {
    breaks: 'space not freed',
    edits: [edit('core/member', 'this.#store.reclaim(', 'if (this.#replica.isMaster) this.#store.reclaim(')],
    mix: { ...FLOOD, ...THREE, retentionMs: 500, sendGapMs: 200 },
  },
  'a delivery counts as a try before it is confirmed': {
    breaks: 'try spent unseen',
    edits: [
      edit('features/leases', 'attempts - unseen - (isInDoubt ? 1 : 0)', 'attempts'),
      edit('master/pops', 'if (replica.writable) return;', 'return;'),
    ],
    mix: {
      ...THREE,
      ...LONG,
      groups: ['pop'],
      faults: ['replicasAway'],
      maxRetries: 0,
      timeoutMs: 500,
      sendGapMs: 150,
      flushMs: 30,
    },
  },
  'all parts and holders share one state budget': {
    breaks: 'starved by another user',
    edits: [
      edit(
        'features/state-budget',
        'return this.#shares[of].findObstacle(',
        "return this.usedBytes + amount > this.#maxBytes ? 'Full' : undefined; (",
      ),
    ],
    mix: { hasHog: true },
  },
  'a receipt names only an offset and an attempt': {
    breaks: 'deleted topic touched its successor',
    edits: [edit('features/receipt-numbers', '(logOffset % SERIALS)', '0')],
    mix: {
      remakes: true,
      groups: ['pop'],
      trouble: 0.9,
      queues: 1,
      ...ONE,
      producers: ['plain'],
      faults: ['absentOperator'],
      sendGapMs: 400,
      stormMs: 15_000,
    },
  },
  "a master believes its machine's clock for retention": {
    breaks: 'never consumed',
    edits: [
      edit('features/shard-time', 'if (this.#offsetMs === undefined) return wallMs;', 'return wallMs;'),
      edit('features/shard-time', 'if (this.#backersOf(this.#offsetMs!).length === 0) return 0;', ''),
    ],
    mix: {
      ...ONE,
      faults: ['clockJump'],
      producers: ['plain'],
      groups: ['pop'],
      trouble: 0.7,
      remakes: false,
      faultMs: [3000],
    },
  },
  "a master believes its machine's clock for timers": {
    breaks: 'early timer',
    edits: [
      edit('features/shard-time', 'if (this.#offsetMs === undefined) return wallMs;', 'return wallMs;'),
    ],
    mix: { faults: ['clockJump'], producers: ['timer'] },
  },
  'a master that has been without its replicas goes on refusing sends': {
    breaks: 'writable shard refuses writes',
    edits: [
      edit(
        'master/sends',
        'const { writable } = parts.replica;',
        'const writable = (this.was = this.was !== false && parts.replica.writable);',
      ),
    ],
    mix: { ...THREE, ...LONG, faults: ['replicasAway'], producers: ['plain'], maxBodyBytes: 8 },
  },
  'a replica that has lost its master does not dial again': {
    breaks: 'no service',
    edits: [edit('replication/follower', 'if (this.#link === undefined) this.#dial();\n    else if', 'if')],
    mix: { ...THREE, faults: ['partition'], faultMs: [3000] },
  },
  'an IO thread that retires keeps its connections': {
    breaks: 'closed connection left something',
    edits: [edit('core/member', 'this.#connections.sourceGone(threadId);', '')],
    mix: { faults: ['retiredThread'] },
  },
  'a call that its caller has given up is still carried out': {
    breaks: 'late copy',
    edits: [
      edit('master/broker-call', 'return nowMs < this.deadline && !this.isAbandoned;', 'return true;'),
      edit('core/dispatcher', 'this.#deadlineOf(request, nowMs, peer)', 'Infinity'),
      edit(
        'master/broker-call',
        'get isAbandoned(): boolean {',
        'get isAbandoned(): boolean { return false;',
      ),
      edit('core/stall-watch', 'gapMs > STALL_MS', 'false'),
    ],
    mix: {
      ...THREE,
      ...LONG,
      faults: ['freeze'],
      producers: ['grouped'],
      queues: 1,
      groups: ['pop'],
      faultGapMs: 4000,
      sendGapMs: 400,
    },
  },
  'a message that ran on a lost worker spends a try': {
    breaks: 'bystander dead-lettered',
    edits: [
      [
        'runtime/rpc/messaging/quarantine.ts',
        'const worker = await',
        "return 'Failed'; const worker = await",
      ],
    ],
    mix: { groups: ['subscribe'], remakes: false },
  },
  'a send is answered before the replicas have it': {
    breaks: 'lost',
    edits: [
      edit('master/sends', 'journal.answerOnceAcknowledged(call, stored)', 'call.answer(result(stored))'),
    ],
    mix: CRASHES,
  },
  'consumers see what the replicas do not have': {
    breaks: 'unacknowledged delivery',
    edits: [
      edit(
        'core/member',
        'advance(this.#replica.commit)',
        'advance(this.#dispatcher.term ? this.#store.log.end : this.#replica.commit)',
      ),
    ],
    mix: { ...THREE, ...LONG, faults: ['isolation'], groups: ['pull'], remakes: false, producers: ['plain'] },
  },
  'a rollback commits': {
    breaks: 'uncommitted delivery',
    edits: [edit('features/transactions', "outcome === 'Commit'", 'true')],
    mix: { producers: ['transaction'] },
  },
  'a deposed master tells an offset': {
    breaks: 'offset went back',
    edits: [edit('master/offsets', 'await journal.confirmed();', '')],
    mix: {
      ...THREE,
      ...LONG,
      faults: ['isolation'],
      groups: ['pull'],
      remakes: false,
      restlessness: 0.4,
      trouble: 0.7,
      producers: ['plain'],
      sendGapMs: 150,
    },
  },
  'a deposed master grants a lock': {
    breaks: 'two lock holders',
    edits: [edit('core/term', 'await journal.confirmed();\n        return granted;', 'return granted;')],
    mix: { ...THREE, faults: ['isolation'], groups: ['lock'], remakes: false, restlessness: 0.4 },
  },
  'an ack is answered before the replicas have it': {
    breaks: 'delivery after ack',
    edits: [
      edit('master/pops', 'journal.confirmed() : journal.acknowledged()', 'journal.confirmed() : undefined'),
    ],
    mix: { ...CRASHES, groups: ['pop'] },
  },
  'a new master ends every lease': {
    breaks: 'two lease holders',
    edits: [
      edit('features/leases', 'return inheritedEndMs(lease, this.#electedAt) > nowMs;', 'return false;'),
    ],
    mix: { groups: ['pop'], faults: ['kill'], trouble: 0.4 },
  },
  'a message is delivered before the replicas have its lease': {
    breaks: 'attempt repeated',
    edits: [edit('master/pops', 'if (batch.messages.length > 0) await journal.acknowledged();', '')],
    mix: { ...CRASHES, groups: ['pop'] },
  },
  'a message does not wait for the one before it in its message group': {
    breaks: 'out of order',
    edits: [edit('features/pop-policy', 'return isUnordered ||', 'return true ||')],
    mix: { groups: ['pop'], producers: ['grouped'], trouble: 0.4 },
  },
  'a waiting pop is forgotten when its term ends': {
    breaks: 'not answered once',
    edits: [edit('master/pops', 'this.#waits.end();', '')],
    mix: { ...THREE, groups: ['pop'], faults: ['handover'] },
  },
  'a consumer stays in its group when its connection closes': {
    breaks: 'closed connection left something',
    edits: [
      edit('core/term', 'this.#groups.disconnect(connection);', ''),
      edit('core/member', 'if (isByClient)', 'if (false)'),
    ],
    mix: { groups: ['pull'], remakes: false },
  },
};
