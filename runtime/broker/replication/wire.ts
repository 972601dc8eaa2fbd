import { z } from 'zod';
import { Disk, ShardRecord } from '../../control/shard.ts';
import { LENGTH_BYTES } from '../../io/frame-splitter.ts';
import { MAX_RECORD_BYTES } from '../model/record.ts';
import type { Shipment, Signal } from './protocol.ts';

/** The TLS handshake negotiates this name, so that replicas with different versions refuse each other. */
export const REPLICATION_PROTOCOL = 'replication.v2.sluice.dev';
/** A member follows a master of release 0.1 under this name. It never ships under it, since its log has format 2. */
export const OLD_REPLICATION_PROTOCOL = 'replication.v1.sluice.dev';

/** After the length, a frame has a kind u8, and then either a signal as JSON, or an offset f64 and log bytes. */
const Kind = { signal: 0, records: 1, want: 2, copy: 3 } as const;

/**
 * In a repair, either end may want the records at an offset. The other answers with a copy, which is empty if it has
 * none.
 */
export interface RepairFrame {
  readonly type: 'want' | 'copy';
  readonly offset: number;
  readonly records: Buffer;
}

const SHIPMENT_HEADER_BYTES = LENGTH_BYTES + 9;
export const MAX_FRAME_BYTES = MAX_RECORD_BYTES + SHIPMENT_HEADER_BYTES;

const offset = z.int().min(0);
const SignalSchema: z.ZodType<Signal> = z.discriminatedUnion('type', [
  z.object({ type: z.literal('ack'), offset }),
  z.object({ type: z.literal('welcome'), from: offset, restarts: z.boolean() }),
  Disk.extend({
    type: z.literal('hello'),
    record: ShardRecord,
    epochs: z.array(z.object({ epoch: z.int(), offset, incarnation: z.string() })),
    start: offset,
    end: offset,
  }),
]);

export function encodeSignal(signal: Signal): Buffer {
  const text = JSON.stringify(signal);
  const frame = Buffer.allocUnsafe(LENGTH_BYTES + 1 + Buffer.byteLength(text));
  frame.writeUInt32BE(frame.length - LENGTH_BYTES);
  frame.writeUInt8(Kind.signal, LENGTH_BYTES);
  frame.write(text, LENGTH_BYTES + 1);
  return frame;
}

/** Encodes the header that goes in front of `length` bytes of the log. A shipment's offset is the commit offset. */
export function encodeHeader(kind: 'records' | RepairFrame['type'], length: number, at: number): Buffer {
  const header = Buffer.allocUnsafe(SHIPMENT_HEADER_BYTES);
  header.writeUInt32BE(SHIPMENT_HEADER_BYTES - LENGTH_BYTES + length);
  header.writeUInt8(Kind[kind], LENGTH_BYTES);
  header.writeDoubleBE(at, LENGTH_BYTES + 1);
  return header;
}

export function decodeFrame(frame: Buffer): Signal | Shipment<Buffer> | RepairFrame {
  const kind = frame.readUInt8(LENGTH_BYTES);
  if (kind === Kind.signal) return SignalSchema.parse(JSON.parse(frame.toString('utf8', LENGTH_BYTES + 1)));
  const [at, records] = [frame.readDoubleBE(LENGTH_BYTES + 1), frame.subarray(SHIPMENT_HEADER_BYTES)];
  if (kind === Kind.records) return { type: 'records', commit: at, records };
  return { type: kind === Kind.want ? 'want' : 'copy', offset: offset.parse(at), records };
}
