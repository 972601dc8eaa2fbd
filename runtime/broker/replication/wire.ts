import { z } from 'zod';
import { Disk, ShardRecord } from '../../control/shard.ts';
import { LENGTH_BYTES } from '../../io/frame-splitter.ts';
import { MAX_RECORD_BYTES } from '../model/record.ts';
import type { Page, PageRequest } from '../store/pages.ts';
import type { Shipment, Signal } from './protocol.ts';

/** The TLS handshake negotiates this name, so that replicas with different versions refuse each other. */
export const REPLICATION_PROTOCOL = 'replication.v2.sluice.dev';
/** A member follows a master of release 0.1 under this name. It never ships under it, since its log has format 2. */
export const OLD_REPLICATION_PROTOCOL = 'replication.v1.sluice.dev';

/**
 * After the length, a frame has a kind u8. A signal or a `wantPage` goes on as JSON. The others have a number f64 and
 * then log bytes, before which a page has that many bytes of JSON. An ack, which follows every write, has only the number.
 */
const Kind = { signal: 0, records: 1, want: 2, copy: 3, wantPage: 4, page: 5, ack: 6 } as const;

/**
 * In a repair, either end may want the records at an offset. The other answers with a copy, which is empty if it has
 * none.
 */
export interface RepairFrame {
  readonly type: 'want' | 'copy';
  readonly offset: number;
  readonly records: Buffer;
}

/** In a backfill, either end may want a page of the messages in a range. */
export type PageFrame =
  | { readonly type: 'wantPage'; readonly request: PageRequest }
  | { readonly type: 'page'; readonly page: Page };

const SHIPMENT_HEADER_BYTES = LENGTH_BYTES + 9;
export const MAX_FRAME_BYTES = MAX_RECORD_BYTES + 1024;

const offset = z.int().min(0);
const epochs = z.array(z.object({ epoch: z.int(), offset, incarnation: z.string() }));
const cursor = z.object({ generation: offset, position: offset, messages: offset }).optional();
const PageRequestSchema: z.ZodType<PageRequest> = z.object({
  start: offset,
  end: offset,
  cursor,
  takesSegment: z.boolean().optional(),
});
const PageSchema: z.ZodType<Omit<Page, 'frames'>> = z.object({
  outcome: z.enum(['whole', 'incomplete', 'missing', 'lost', 'changed']),
  end: offset,
  cursor,
  isSegment: z.boolean().optional(),
});
const SignalSchema: z.ZodType<Signal> = z.discriminatedUnion('type', [
  z.object({ type: z.literal('ack'), offset, isPartial: z.boolean().optional() }),
  z.object({
    type: z.literal('welcome'),
    from: offset,
    restarts: z.boolean(),
    skip: z.object({ start: offset, keptEnd: offset, epochs }).optional(),
    end: offset.optional(),
  }),
  Disk.extend({
    type: z.literal('hello'),
    record: ShardRecord,
    epochs,
    start: offset,
    end: offset,
    durableEnd: offset.optional(),
    lacksState: z.boolean().optional(),
  }),
]);

export function encodeSignal(signal: Signal): Buffer {
  return encodeJson(Kind.signal, signal);
}

/** Release 0.1 reads an ack only as a signal, and a partial one is too rare to need a kind. */
export function encodeSignalFor(protocol: string | false | null, signal: Signal): Buffer {
  const isPlainAck = signal.type === 'ack' && !signal.isPartial && protocol === REPLICATION_PROTOCOL;
  return isPlainAck ? encodeHeader('ack', 0, signal.offset) : encodeSignal(signal);
}

export function encodePageRequest(request: PageRequest): Buffer {
  return encodeJson(Kind.wantPage, request);
}

export function encodePage({ frames, ...facts }: Page): Buffer {
  const text = Buffer.from(JSON.stringify(facts));
  return Buffer.concat([encodeHeader('page', text.length + frames.length, text.length), text, frames]);
}

function encodeJson(kind: number, value: unknown): Buffer {
  const text = JSON.stringify(value);
  const frame = Buffer.allocUnsafe(LENGTH_BYTES + 1 + Buffer.byteLength(text));
  frame.writeUInt32BE(frame.length - LENGTH_BYTES);
  frame.writeUInt8(kind, LENGTH_BYTES);
  frame.write(text, LENGTH_BYTES + 1);
  return frame;
}

/** Encodes the header that goes in front of `length` bytes of the log. A shipment's offset is the commit offset. */
export function encodeHeader(
  kind: 'records' | 'page' | 'ack' | RepairFrame['type'],
  length: number,
  at: number,
): Buffer {
  const header = Buffer.allocUnsafe(SHIPMENT_HEADER_BYTES);
  header.writeUInt32BE(SHIPMENT_HEADER_BYTES - LENGTH_BYTES + length);
  header.writeUInt8(Kind[kind], LENGTH_BYTES);
  header.writeDoubleBE(at, LENGTH_BYTES + 1);
  return header;
}

export function decodeFrame(frame: Buffer): Signal | Shipment<Buffer> | RepairFrame | PageFrame {
  const kind = frame.readUInt8(LENGTH_BYTES);
  if (kind === Kind.signal) return SignalSchema.parse(decodeJson(frame, LENGTH_BYTES + 1));
  if (kind === Kind.wantPage)
    return { type: 'wantPage', request: PageRequestSchema.parse(decodeJson(frame, LENGTH_BYTES + 1)) };
  const at = frame.readDoubleBE(LENGTH_BYTES + 1);
  if (kind === Kind.ack) return { type: 'ack', offset: offset.parse(at) };
  const records = frame.subarray(SHIPMENT_HEADER_BYTES);
  if (kind === Kind.records) return { type: 'records', commit: at, records };
  if (kind !== Kind.page)
    return { type: kind === Kind.want ? 'want' : 'copy', offset: offset.parse(at), records };
  const frames = Buffer.from(records.subarray(at));
  return { type: 'page', page: { ...PageSchema.parse(decodeJson(records, 0, at)), frames } };
}

function decodeJson(bytes: Buffer, from: number, to?: number): unknown {
  return JSON.parse(bytes.toString('utf8', from, to));
}
