import { getOrInsert } from '../../control/maps.ts';
import { toProblem } from '../../control/report.ts';
import type { TopicRoom } from '../../control/report.ts';
import type { BrokerSettings, Tenant } from '../../control/settings.ts';
import { TOPIC_SHARES, queuedBytesOf } from '../features/retention-policy.ts';
import { findHeavyBytes, isLightEnough } from '../features/send-limits.ts';
import { listHolders } from '../features/keepers.ts';
import { isLocking } from '../features/retries.ts';
import { footprintOf } from '../features/tenant-usage.ts';
import type { TenantUsage } from '../features/tenant-usage.ts';
import { footprint } from '../model/fill-limits.ts';
import { groupOfTopic, retryTopic } from '../model/names.ts';
import type { Topic } from '../model/shard-state.ts';
import type { LogJournal } from './log-journal.ts';
import type { Retention } from './retention.ts';

/** With less room than this, hardly any send is taken. */
const SMALL_SEND_BYTES = 4096;
/** The largest body, with its properties. */
const LARGE_SEND_BYTES = 4 * 1024 * 1024 + 32 * 1024;
/** A topic that is near its `maxSize` is swept each time that this share of it is sent. */
const SWEEP_SHARE = 0.02;
/** Sends that have waited go on only with this share of the volume to spare, since a snapshot may come between them. */
const SLACK_SHARE = 0.005;
/**
 * Retries and light topics may take a tenant this far past its `storage`. Its consumers cannot free any space without
 * the first, and one group that has stopped must not close all its topics.
 */
const ALLOWANCE = 1.25;

interface FullTenant {
  readonly heavyBytes: number;
  readonly queuedBytes: number;
  readonly cause: string;
}

interface Dependencies {
  readonly journal: LogJournal;
  readonly store: { readonly volume: { readonly isExhausted: boolean } };
  readonly retention: Retention;
  readonly settings: () => BrokerSettings;
}

/** Tells whether the log and a topic have room for sends. A small send that still fits does not make a full log healthy. */
export class SendRoom {
  readonly #parts: Dependencies;
  #maxBytes = { of: undefined as BrokerSettings | undefined, byTopic: new Map<string, number | undefined>() };
  /** These are worked out once a tick, so that a flood of refusals costs little. */
  #heavyBytes: number | undefined;
  readonly #explanations = new Map<Topic, string>();
  readonly #tenantBytes = new Map<Tenant, number>();
  readonly #fullTenants = new Map<Tenant, FullTenant>();
  readonly #owned: TenantUsage;
  readonly #unsweptBytes = new WeakMap<Topic, number>();

  constructor(parts: Dependencies) {
    this.#parts = parts;
    this.#owned = parts.journal.tenantUsage;
  }

  tick(): void {
    this.#heavyBytes = undefined;
    this.#explanations.clear();
    this.#tenantBytes.clear();
    this.#fullTenants.clear();
  }

  /** Counts an append against the topic's tenant until the next tick, which measures the tenant again. */
  noteStored(name: string, bytes: number): void {
    const owner = this.#tenantBytes.size > 0 && this.#owned.ownerOf(name);
    if (owner && this.#tenantBytes.has(owner)) this.#tenantBytes.set(owner, this.#bytesOf(owner) + bytes);
  }

  /** Says why the tenant that owns a topic may store no more, if that is so. */
  describeFullTenant(name: string): string | undefined {
    const owner = this.#owned.ownerOf(name);
    if (owner?.storageBytes === undefined) return undefined;
    const bytes = this.#bytesOf(owner);
    if (bytes < owner.storageBytes) return undefined;
    const { heavyBytes, queuedBytes, cause } = getOrInsert(this.#fullTenants, owner, () =>
      this.#examine(owner),
    );
    const topic = this.#parts.journal.state.topics.get(name);
    const isSpared = groupOfTopic(name) !== undefined || footprintOf(topic ? [topic] : []) < heavyBytes;
    const keptBytes = this.#parts.settings().storage.whenFull === 'DropOldest' ? bytes - queuedBytes : bytes;
    return keptBytes < owner.storageBytes * (isSpared ? ALLOWANCE : 1) ? undefined : cause;
  }

  /** Tells whether there is plainly room for many sends. If not, each needs a `check`. */
  hasRoomForAll(name: string, bytes: number): boolean {
    const { journal } = this.#parts;
    const maxBytes = this.#maxBytesOf(name);
    const topic = maxBytes === undefined ? undefined : journal.state.topics.get(name);
    if (topic && footprint(topic.usage) + bytes > TOPIC_SHARES.consumed * maxBytes!) return false;
    const owner = this.#owned.ownerOf(name);
    if (owner?.storageBytes !== undefined && this.#bytesOf(owner) + bytes > owner.storageBytes) return false;
    return !journal.findNoRoom('send', bytes);
  }

  /** Tells whether some sends lack only the room that sweeps can make, and asks for it if so. */
  awaitsRoom(bytes: number, count: number): boolean {
    const { journal, retention, settings } = this.#parts;
    if (retention.holder !== undefined && settings().storage.whenFull === 'Reject') return false;
    const sendBytes = Math.ceil(bytes / count);
    const { usedBytes, capacityBytes, limits } = journal.room(sendBytes);
    const neededBytes = footprint({ records: count, bytes }) + SLACK_SHARE * capacityBytes;
    if (usedBytes + neededBytes < limits.send || neededBytes >= limits.send) return false;
    retention.noteRefused(sendBytes);
    retention.request(neededBytes);
    return true;
  }

  /** Says why a send of this size is refused, if it is. A sender's `tenant` is not told the names of another's topics and groups. */
  check(name: string, bytes: number, tenant?: string): string | undefined {
    const { journal, retention } = this.#parts;
    const topic = journal.state.topics.get(name);
    const overSize = (topic && this.#checkMaxSize(topic, bytes)) ?? this.describeFullTenant(name);
    const isOutsider = tenant !== undefined && tenant !== this.#owned.ownerOf(name)?.name;
    if (overSize)
      return isOutsider ? `the topic ${name} has no room for this send; its owner can see why` : overSize;
    const cause = this.#checkVolume(name, bytes);
    return (
      cause &&
      [`the disk is full: ${cause}`, tenant === undefined && retention.holder].filter(Boolean).join('; ')
    );
  }

  /** Says what refuses a topic's sends, for its status. */
  roomOf(name: string): TopicRoom {
    const topic = this.#parts.journal.state.topics.get(name);
    const cause = (topic && this.#describeFullTopic(topic)) ?? this.describeFullTenant(name);
    if (cause) return { limit: 'MaxSize', cause: toProblem('', cause).message };
    const sendBytes = Math.min(
      this.#largeBytes(),
      Math.max(SMALL_SEND_BYTES, topic?.usage.largestBytes ?? 0),
    );
    const isRefused =
      this.#parts.store.volume.isExhausted ||
      (this.#parts.journal.findNoRoom('send', this.#largeBytes()) && !this.#isLight(name, sendBytes));
    return { limit: isRefused ? 'Volume' : 'None' };
  }

  describeShortage(): string | undefined {
    const { journal } = this.#parts;
    const cause = journal.findNoRoom('send', this.#largeBytes());
    if (!cause) return undefined;
    const ofAll = journal.findNoRoom('lightSend', SMALL_SEND_BYTES);
    if (ofAll) return `sends are refused: ${ofAll}`;
    const sends = journal.findNoRoom('send', SMALL_SEND_BYTES) ? 'sends' : 'large sends';
    return `${sends} are refused for the topics that hold most of the space: ${cause}`;
  }

  #checkVolume(name: string, bytes: number): string | undefined {
    const { journal, retention } = this.#parts;
    const { state } = journal;
    const cause = journal.findNoRoom('send', bytes);
    if (!cause) return undefined;
    const group = groupOfTopic(name);
    // A consumer sends what it has failed on to its retry topic. One that consumes in order is stopped until it has.
    if (group !== undefined && name === retryTopic(group) && bytes <= 2 * state.largestBytes)
      return journal.findNoRoom(isLocking(state, group) ? 'unblock' : 'move', bytes);
    if (this.#isLight(name, bytes)) return undefined;
    // A send that would not fit in an empty log says nothing of how full this one is.
    if (bytes < journal.room(bytes).limits.send) retention.noteRefused(bytes);
    return cause;
  }

  #isLight(name: string, sendBytes: number): boolean {
    const { journal } = this.#parts;
    const { usedBytes, limits } = journal.room(sendBytes);
    this.#heavyBytes ??= findHeavyBytes(this.#owned.holdings().map(footprintOf));
    const [owner, topic] = [this.#owned.ownerOf(name), journal.state.topics.get(name)];
    const heldBytes = owner ? this.#bytesOf(owner) : footprintOf(topic ? [topic] : []);
    return isLightEnough(heldBytes, this.#heavyBytes, usedBytes + sendBytes, limits);
  }

  #examine(tenant: Tenant): FullTenant {
    const topics = this.#owned.of(tenant);
    const heavyBytes = findHeavyBytes(topics.map(({ usage }) => footprint(usage)));
    const heavy = topics.filter(({ usage }) => footprint(usage) >= heavyBytes);
    const holders = listHolders(heavy.flatMap((topic) => this.#parts.retention.explain(topic)));
    const full = `the namespace ${tenant.name} has used up its quota.storage in spec.tenants (${tenant.storageBytes} bytes on each shard)`;
    const queuedBytes = topics.reduce((sum, topic) => sum + queuedBytesOf(topic), 0);
    return { heavyBytes, queuedBytes, cause: holders ? `${full}, because ${holders}` : full };
  }

  #bytesOf(tenant: Tenant): number {
    return getOrInsert(this.#tenantBytes, tenant, () => footprintOf(this.#owned.of(tenant)));
  }

  /** The send that passes `maxSize` is taken, so that a large message needs no more room than a small one. */
  #checkMaxSize(topic: Topic, sendBytes: number): string | undefined {
    const maxBytes = this.#maxBytesOf(topic.name);
    if (maxBytes === undefined) return undefined;
    if (sendBytes > maxBytes)
      return `the send has ${sendBytes} bytes, which is more than the maxSize of the topic ${topic.name} (${maxBytes} bytes)`;
    const cause = this.#describeFullTopic(topic);
    // A flood of refused sends must not keep the master sweeping, so a full topic waits for the next regular sweep.
    if (!cause && footprint(topic.usage) + sendBytes > TOPIC_SHARES.consumed * maxBytes)
      this.#requestSweep(topic, sendBytes, maxBytes);
    return cause;
  }

  #describeFullTopic(topic: Topic): string | undefined {
    const { retention, settings } = this.#parts;
    const maxBytes = this.#maxBytesOf(topic.name) ?? Infinity;
    const bytes = footprint(topic.usage);
    if (bytes < maxBytes) return undefined;
    if (settings().storage.whenFull === 'DropOldest' && bytes - queuedBytesOf(topic) < maxBytes)
      return undefined;
    return getOrInsert(this.#explanations, topic, () =>
      [
        `the topic ${topic.name} is full: it has reached its maxSize (${maxBytes} bytes)`,
        ...retention.explain(topic).slice(0, 3),
      ].join('; '),
    );
  }

  #requestSweep(topic: Topic, sendBytes: number, maxBytes: number): void {
    const unswept = (this.#unsweptBytes.get(topic) ?? Infinity) + sendBytes;
    const isDue = unswept >= SWEEP_SHARE * maxBytes;
    this.#unsweptBytes.set(topic, isDue ? 0 : unswept);
    if (isDue) this.#parts.retention.requestFor({ name: topic.name, maxBytes });
  }

  #maxBytesOf(name: string): number | undefined {
    const settings = this.#parts.settings();
    if (this.#maxBytes.of !== settings)
      this.#maxBytes = {
        of: settings,
        byTopic: new Map(
          [...settings.topics, ...this.#owned.brokersTopics].map((it) => [it.name, it.maxBytes]),
        ),
      };
    return this.#maxBytes.byTopic.get(name);
  }

  /** A small volume cannot keep room for the largest send, so it is judged by a segment, or by what it has refused. */
  #largeBytes(): number {
    return Math.max(
      Math.min(LARGE_SEND_BYTES, this.#parts.journal.segmentBytes),
      this.#parts.retention.refusedBytes,
    );
  }
}
