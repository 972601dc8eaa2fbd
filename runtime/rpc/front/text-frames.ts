const FINAL_TEXT_FRAME = 0x81;
const LENGTH_IN_16_BITS = 126;
const LENGTH_IN_64_BITS = 127;

/** Encodes unmasked WebSocket text frames (RFC 6455, 5.2) in one buffer, so that one write sends them all. */
export function encodeTextFrames(texts: readonly string[]): Buffer {
  const lengths = texts.map((text) => Buffer.byteLength(text));
  const frames = Buffer.allocUnsafe(
    lengths.reduce((total, length) => total + headerBytes(length) + length, 0),
  );
  let offset = 0;
  texts.forEach((text, index) => {
    offset = writeHeader(frames, offset, lengths[index]!);
    offset += frames.write(text, offset, lengths[index]!);
  });
  return frames;
}

function headerBytes(length: number): number {
  return length < LENGTH_IN_16_BITS ? 2 : length <= 0xffff ? 4 : 10;
}

function writeHeader(frames: Buffer, offset: number, length: number): number {
  const size = headerBytes(length);
  frames[offset] = FINAL_TEXT_FRAME;
  frames[offset + 1] = size === 2 ? length : size === 4 ? LENGTH_IN_16_BITS : LENGTH_IN_64_BITS;
  if (size === 4) frames.writeUInt16BE(length, offset + 2);
  if (size === 10) frames.writeBigUInt64BE(BigInt(length), offset + 2);
  return offset + size;
}
