import { ENVELOPE_BYTES, RecordType, endsSnapshot, recordSize, recordType } from '../model/record.ts';
import type {
  Group,
  PreparedMessage,
  Subscription,
  ShardState,
  Topic,
  TopicSettings,
  Usage,
  View,
  AcknowledgedState,
} from '../model/shard-state.ts';
import { emptyUsage } from './usage.ts';

const PIECE_BYTES = 1024 * 1024;

interface StoredTopic {
  readonly id: number;
  readonly name: string;
  readonly settings: TopicSettings;
  readonly usage?: Usage;
  readonly queues: [first: number, length: number, bytes?: number][];
}

/** Volume format 1 has other names for subscriptions, their modes and prepared messages. */
interface StoredSubscription extends Omit<Subscription, 'mode'> {
  readonly subscription?: Subscription['mode'];
}

interface StoredGroup extends Omit<Group, 'subscriptions' | 'members'> {
  readonly readings: [topic: string, StoredSubscription][];
  readonly members: string[];
}

interface Snapshot extends Omit<ShardState, 'topics' | 'topicsById' | 'groups' | 'preparedMessages'> {
  readonly topics: StoredTopic[];
  readonly groups: StoredGroup[];
  readonly halves: PreparedMessage[];
}

/** Format 1 lists every kept segment. A seal has the checksum of the next segment's first record. */
interface Format1Snapshot extends Omit<Snapshot, 'format' | 'segment' | 'keptFrom' | 'largestBytes'> {
  readonly trimmedAt: number;
  readonly segments: readonly {
    readonly offset: number;
    readonly atMs: number;
    readonly hasSnapshot: boolean;
    readonly seal?: { readonly end: number; readonly checksum: number };
  }[];
}

function upgradeSnapshot(stored: Format1Snapshot): Snapshot {
  const { segments, trimmedAt: _, ...rest } = stored;
  const { offset, atMs } = segments.at(-1)!;
  const withSnapshot = segments.findLast(({ hasSnapshot }) => hasSnapshot);
  return {
    ...rest,
    format: 1,
    largestBytes: 0,
    segment: { offset, atMs, checksum: segments.at(-2)?.seal?.checksum ?? 0 },
    snapshot: withSnapshot?.seal && { start: withSnapshot.offset, end: withSnapshot.seal.end },
    keptFrom: segments[0]!.offset,
  };
}

/** Encodes the state as JSON, for the log and for checkpoints. */
export function encodeState(state: ShardState): string {
  const { topics, topicsById: _, groups, preparedMessages, ...rest } = state;
  return JSON.stringify({
    ...rest,
    topics: [...topics.values()].map((topic) => ({
      ...topic,
      queues: topic.queues.map(({ first, length, bytes }) => [first, length, bytes]),
    })),
    groups: [...groups.values()].map(({ subscriptions, ...group }) => ({
      ...group,
      readings: [...subscriptions].map(([topic, { mode, ...rest }]) => [
        topic,
        { ...rest, subscription: mode },
      ]),
      members: [...group.members],
    })),
    halves: [...preparedMessages.values()],
  } satisfies Snapshot);
}

export function decodeState<V extends View>(text: string): ShardState<V> {
  const stored = JSON.parse(text) as Snapshot | Format1Snapshot;
  const { halves, ...snapshot } = 'segments' in stored ? upgradeSnapshot(stored) : stored;
  const topics: Topic<V>[] = snapshot.topics.map((topic) => ({
    ...topic,
    usage: topic.usage ?? emptyUsage(),
    queues: topic.queues.map(([first, length, bytes = 0], queueId) => ({
      topicId: topic.id,
      queueId,
      first,
      length,
      bytes,
    })),
  }));
  return {
    ...snapshot,
    topics: new Map(topics.map((topic) => [topic.name, topic])),
    topicsById: new Map(topics.map((topic) => [topic.id, topic])),
    groups: new Map(
      snapshot.groups.map(({ readings, ...group }) => [
        group.name,
        {
          ...group,
          subscriptions: new Map(
            readings.map(([topic, { subscription, ...rest }]) => [topic, { ...rest, mode: subscription }]),
          ),
          members: new Set(group.members),
        },
      ]),
    ),
    preparedMessages: new Map(halves.map((prepared) => [prepared.id, prepared])),
  };
}

/** Returns the payloads of a snapshot's records. They follow a segment's first record, and an empty one ends them. */
export function snapshotPieces(state: ShardState): Buffer[] {
  const bytes = Buffer.from(encodeState(state));
  const count = Math.ceil(bytes.length / PIECE_BYTES) + 1;
  return Array.from({ length: count }, (_, at) => bytes.subarray(at * PIECE_BYTES, (at + 1) * PIECE_BYTES));
}

/** Reads the snapshot of the segment at `offset`. `readRecord` gives undefined past the end of what may be read. */
export async function readSnapshot(
  offset: number,
  readRecord: (offset: number) => Promise<Buffer | undefined>,
): Promise<AcknowledgedState | 'None' | 'Unfinished'> {
  const pieces = [];
  for (let at = offset, record; (record = await readRecord(at)); at += recordSize(record, 0)) {
    if (at === offset) continue;
    if (recordType(record, 0) !== RecordType.snapshot) return 'None';
    if (endsSnapshot(record, 0)) return decodeState(Buffer.concat(pieces).toString());
    pieces.push(record.subarray(ENVELOPE_BYTES, recordSize(record, 0)));
  }
  return 'Unfinished';
}
