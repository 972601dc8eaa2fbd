// Makes a copy of a dynamically linked program load its libraries from one folder, whatever else the system has.
// Node starts itself again by `process.execPath`, so running it through a loader or a wrapper would not do, and
// LD_LIBRARY_PATH would reach the application's other programs too. Nothing in the file moves.
import { closeSync, openSync, readSync, writeSync } from 'node:fs';

/** A 64-bit little-endian ELF file begins with these bytes. */
const MAGIC = Buffer.from('\x7fELF\x02\x01', 'latin1');
const HEADER_BYTES = 64;
const DYNAMIC_ENTRY_BYTES = 16;
const [PT_LOAD, PT_DYNAMIC, PT_INTERP] = [1, 2, 3];
const [DT_STRTAB, DT_STRSZ, DT_RPATH, DT_DEBUG] = [5, 10, 15, 21];

/**
 * The compiler's start-up code refers weakly to this symbol, which nothing in Node defines. It is just as undefined
 * under another name, so its name can make room for the folder's.
 */
const SPARE_NAME = '_ITM_deregisterTMCloneTable\0';

interface Segment {
  readonly type: number;
  readonly offset: number;
  readonly address: number;
  readonly size: number;
}

export function relocate(program: string, loader: string, libraryDir: string): void {
  const file = openSync(program, 'r+');
  const need = <T>(value: T | undefined, what: string): T => {
    if (value === undefined) throw new Error(`${program} cannot be lent, since it has no ${what}`);
    return value;
  };
  const overwrite = (text: string, offset: number, room: number): void => {
    const bytes = Buffer.alloc(room);
    if (bytes.write(text) === room) throw new Error(`${program} has no room for the path ${text}`);
    writeSync(file, bytes, 0, room, offset);
  };
  try {
    const segments = need(readSegments(file), '64-bit little-endian ELF header');
    const segment = (type: number): Segment | undefined => segments.find((it) => it.type === type);
    const interpreter = need(segment(PT_INTERP), 'loader');
    const dynamic = need(segment(PT_DYNAMIC), 'dynamic section');
    const entries = read(file, dynamic.offset, dynamic.size);
    const entry = (tag: number): number => need(findEntry(entries, tag), `dynamic entry of type ${tag}`);
    const value = (tag: number): number => Number(entries.readBigUInt64LE(entry(tag) + 8));
    const namesAt = need(offsetOf(segments, value(DT_STRTAB)), 'string table');
    const spare = read(file, namesAt, value(DT_STRSZ)).indexOf(SPARE_NAME);

    overwrite(libraryDir, namesAt + need(spare < 0 ? undefined : spare, 'spare name'), SPARE_NAME.length);
    overwrite(loader, interpreter.offset, interpreter.size);
    // Only a debugger reads this entry, so the search path takes its place.
    const searchPath = new BigUint64Array([BigInt(DT_RPATH), BigInt(spare)]);
    writeSync(file, searchPath, 0, DYNAMIC_ENTRY_BYTES, dynamic.offset + entry(DT_DEBUG));
  } finally {
    closeSync(file);
  }
}

function read(file: number, offset: number, size: number): Buffer {
  const bytes = Buffer.alloc(size);
  readSync(file, bytes, 0, size, offset);
  return bytes;
}

function readSegments(file: number): Segment[] | undefined {
  const header = read(file, 0, HEADER_BYTES);
  if (!header.subarray(0, MAGIC.length).equals(MAGIC)) return undefined;
  const [tableAt, entrySize] = [Number(header.readBigUInt64LE(32)), header.readUInt16LE(54)];
  return Array.from({ length: header.readUInt16LE(56) }, (_, index) => {
    const entry = read(file, tableAt + index * entrySize, entrySize);
    const field = (at: number): number => Number(entry.readBigUInt64LE(at));
    return { type: entry.readUInt32LE(0), offset: field(8), address: field(16), size: field(32) };
  });
}

function findEntry(entries: Buffer, tag: number): number | undefined {
  for (let at = 0; at < entries.length; at += DYNAMIC_ENTRY_BYTES)
    if (entries.readBigUInt64LE(at) === BigInt(tag)) return at;
  return undefined;
}

function offsetOf(segments: readonly Segment[], address: number): number | undefined {
  const holder = segments.find(
    (it) => it.type === PT_LOAD && address >= it.address && address < it.address + it.size,
  );
  return holder && holder.offset + address - holder.address;
}
