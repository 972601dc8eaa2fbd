// This module reads LZ4's frame format. The library trusts its input and has no limit, so every block is measured
// before it is decompressed.
import lz4 from 'lz4js';

const MAGIC = 0x184d2204;
const FrameFlag = { dictionary: 1, contentSize: 8, blockChecksums: 16 } as const;
const UNCOMPRESSED_BIT = 2 ** 31;
const MIN_MATCH_BYTES = 4;

interface Block {
  readonly bytes: Buffer;
  readonly isCompressed: boolean;
}

/** Throws if the input is not an LZ4 frame, or if the output would be longer than the limit. */
export function decompressLz4(frame: Buffer, { maxOutputLength }: { maxOutputLength: number }): Buffer {
  let length = 0;
  for (const { bytes, isCompressed } of blocksOf(frame)) {
    length = isCompressed ? endOfOutput(bytes, length) : length + bytes.length;
    if (length > maxOutputLength) throw new RangeError(`it holds more than ${maxOutputLength} bytes`);
  }
  const output = Buffer.alloc(length);
  let at = 0;
  for (const { bytes, isCompressed } of blocksOf(frame))
    at = isCompressed ? lz4.decompressBlock(bytes, output, 0, bytes.length, at) : at + bytes.copy(output, at);
  return output;
}

/** Yields a frame's blocks. Checksums are skipped, since the log has its own. A read past the end throws. */
function* blocksOf(frame: Buffer): Generator<Block> {
  const flags = frame.readUInt8(4);
  if (frame.readUInt32LE(0) !== MAGIC || flags & FrameFlag.dictionary) throw new Error('it is no LZ4 frame');
  let at = flags & FrameFlag.contentSize ? 15 : 7;
  for (let word; (word = frame.readUInt32LE(at)) !== 0;) {
    const end = at + 4 + (word % UNCOMPRESSED_BIT);
    yield { bytes: frame.subarray(at + 4, end), isCompressed: word < UNCOMPRESSED_BIT };
    at = flags & FrameFlag.blockChecksums ? end + 4 : end;
  }
  // Only the content's checksum may follow. A second frame would otherwise be dropped unnoticed.
  if (frame.length > at + 8) throw new Error('more follows the LZ4 frame');
}

/**
 * Returns where a block's output ends. A block is a run of sequences, each with literal bytes and then, except for the
 * last, a match in the earlier output.
 */
function endOfOutput(block: Buffer, start: number): number {
  let [at, end] = [0, start];
  const readLength = (nibble: number): number => {
    let length = nibble;
    if (nibble === 15) for (let byte = 255; byte === 255; length += byte) byte = block.readUInt8(at++);
    return length;
  };
  for (;;) {
    const token = block.readUInt8(at++);
    const literalBytes = readLength(token >> 4);
    at += literalBytes;
    end += literalBytes;
    if (at === block.length) return end;
    const distance = block.readUInt16LE(at);
    at += 2;
    if (distance === 0 || distance > end) throw new Error('a match lies outside the output');
    end += readLength(token & 15) + MIN_MATCH_BYTES;
  }
}
