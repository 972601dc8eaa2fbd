// The real pops, retries and state of one master, over a log in memory whose reads, replicas and clocks a test controls.
import { Users } from '../../runtime/broker/features/access.ts';
import { Pops } from '../../runtime/broker/master/pops.ts';
import { decodeChange, encodeChange } from '../../runtime/broker/model/changes.ts';
import { Refusal } from '../../runtime/broker/model/failure.ts';
import { readMessage, toRecord } from '../../runtime/broker/model/message-record.ts';
import { TRUSTED_USER } from '../../runtime/broker/model/messages.ts';
import { recordSize } from '../../runtime/broker/model/record.ts';
import { DEFAULT_GROUP_SETTINGS, emptyState } from '../../runtime/broker/model/shard-state.ts';
import { withQueues } from '../../runtime/broker/model/topic-settings.ts';
import { applyChange } from '../../runtime/broker/state/changes.ts';

const USERS = new Users({ mode: 'None', users: [] });
export const UNLIMITED = { beginRead: () => ({ maxBytes: Infinity, end() {} }) };
export const NAMES = { group: 'workers', topic: 'jobs' };
export const CALL = {
  access: USERS.get(TRUSTED_USER),
  read: (_kind, work) => work(),
  metered: (work) => work(),
  deliver: (_kind, work) => work(() => true),
};

export class PopMaster {
  readonly state = emptyState();
  readonly changes = [];
  readonly replica = { writable: true };
  now = { wallMs: 1_800_000_000_000, monotonicMs: 0 };
  isStateFull = false;
  /** The tenant is full once its copies take this much. */
  tenantRoomBytes = Infinity;
  /** It stands for the wait for the replicas. */
  replicate = async () => undefined;
  /** It runs once, in the middle of the next read. */
  duringRead;
  parts;
  pops;
  readonly #records = new Map();

  constructor(settings = {}) {
    this.elect();
    this.createTopic();
    this.configure(settings);
  }

  get cursor() {
    return this.state.groups.get(NAMES.group).subscriptions.get(NAMES.topic).popped[0];
  }

  get deadLetters() {
    return this.bodiesIn(`%DLQ%${NAMES.group}`);
  }

  bodiesIn(topic) {
    const records = this.#records.get(this.state.topics.get(topic)?.id) ?? [];
    return records.map(({ bytes }) => String(readMessage(bytes, 0).body));
  }

  /** Begins a new term on the same log, with a wall clock that is this far ahead of the last master's. */
  elect(aheadMs = 0) {
    this.now = { wallMs: this.now.wallMs + aheadMs, monotonicMs: 7_000_000 };
    const { state, replica } = this;
    const isFull = () => this.isStateFull;
    const journal = {
      state,
      get hasStateToSpare() {
        return !isFull();
      },
      record: (change) => this.record(change),
      append: (_type, message, queue) => this.#append(message, queue),
      tenantUsage: { checkTopic() {}, checkGroup() {} },
      findNoRoom() {},
      checkRoom() {},
      mayGrow: () => !isFull(),
      checkGrowth() {
        if (isFull()) throw new Refusal('Unavailable', 'the state is full');
      },
      move: (work) => work(),
      acknowledged: () => this.replicate(),
    };
    const reader = {
      isInMemory: () => true,
      readQueue: ({ topicId, first }, { from, maxCount }) =>
        this.#read(from < first ? [] : this.#records.get(topicId).slice(from, from + maxCount)),
      messageAt: (offset) =>
        this.#read([...this.#records.values()].flat().find((it) => it.offset === offset)),
    };
    const clock = {
      now: () => this.now,
      wallMs: () => this.now.wallMs,
      monotonicMs: () => this.now.monotonicMs,
      random: () => 0,
    };
    const rates = { sent() {}, delivered() {} };
    const sendRoom = {
      describeFullTenant: () => (this.tenantRoomBytes > 0 ? undefined : 'the tenant is full'),
      noteStored: (_topic, bytes) => (this.tenantRoomBytes -= bytes),
    };
    this.parts = { shardName: 'broker', journal, store: { state, reader }, clock, replica, rates, sendRoom };
    this.pops = new Pops(this.parts, { filters: { classifierForPop() {} } }, { activity: () => ({}) });
  }

  record(change) {
    const text = encodeChange(change);
    this.state.appliedOffset += text.length;
    this.changes.push(decodeChange(text));
    applyChange(this.state, decodeChange(text));
  }

  createTopic() {
    this.record({ kind: 'topic', name: NAMES.topic, settings: withQueues(1) });
  }

  configure(settings) {
    this.record({ kind: 'group', name: NAMES.group, settings: { ...DEFAULT_GROUP_SETTINGS, ...settings } });
  }

  pass(ms) {
    this.now = { wallMs: this.now.wallMs + ms, monotonicMs: this.now.monotonicMs + ms };
    this.pops.tick();
  }

  /** Returns the message's log offset. */
  send(body, messageGroup?) {
    const properties = messageGroup ? `__SHARDINGKEY\u0001${messageGroup}\u0002` : '';
    const facts = { flag: 0, systemFlag: 0, bornAtMs: 0, bornHost: new Uint8Array(8), reconsumeTimes: 0 };
    const [queue] = this.state.topics.get(NAMES.topic).queues;
    return this.#append({ ...facts, body: Buffer.from(body), properties }, queue).offset;
  }

  /** Pops with a lease of 1 s, and confirms nothing. */
  async pop(options = {}) {
    const request = { ...NAMES, maxCount: 32, invisibleMs: 1000, confirms: true, ...options };
    const { records, attempts, receipts = attempts } = await this.pops.pop(request, CALL);
    let position = 0;
    return attempts.map((attempt, at) => {
      const { body, queueOffset: offset } = readMessage(records, position);
      position += recordSize(records, position);
      return { body: String(body), attempt, receipt: { queueId: 0, offset, attempt: receipts[at] } };
    });
  }

  async receive(options = {}) {
    const messages = await this.pop(options);
    this.pops.confirmDelivery({ ...NAMES, messages: messages.map(({ receipt }) => receipt) }, CALL);
    return messages;
  }

  settle({ receipt }, outcome = 'Ack', more = {}) {
    return this.pops.settle({ ...NAMES, ...receipt, outcome, ...more }, CALL);
  }

  #append(message, queue) {
    const { topicId, queueId } = queue;
    const bytes = toRecord({ ...message, topicId, queueId, queueOffset: queue.length++, storedAtMs: 0 }, '');
    const record = { offset: this.state.appliedOffset, bytes };
    this.state.appliedOffset += bytes.length;
    this.#records.getOrInsert(topicId, []).push(record);
    return record;
  }

  async #read(found) {
    const meanwhile = this.duringRead;
    this.duringRead = undefined;
    await meanwhile?.();
    return found;
  }
}
