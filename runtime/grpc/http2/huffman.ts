// The Huffman code of HTTP/2's headers, from RFC 7541, appendix B.
import { ConnectionError, ErrorCode } from './protocol.ts';

/** The bits in the code of each byte, and then of the end mark. The code is canonical, so these define it. */
const CODE_BITS = [
  13, 23, 28, 28, 28, 28, 28, 28, 28, 24, 30, 28, 28, 30, 28, 28, 28, 28, 28, 28, 28, 28, 30, 28, 28, 28, 28,
  28, 28, 28, 28, 28, 6, 10, 10, 12, 13, 6, 8, 11, 10, 10, 8, 11, 8, 6, 6, 6, 5, 5, 5, 6, 6, 6, 6, 6, 6, 6, 7,
  8, 15, 6, 12, 10, 13, 6, 7, 7, 7, 7, 7, 7, 7, 7, 7, 7, 7, 7, 7, 7, 7, 7, 7, 7, 7, 7, 7, 7, 8, 7, 8, 13, 19,
  13, 14, 6, 15, 5, 6, 5, 6, 5, 6, 6, 6, 5, 7, 7, 6, 6, 6, 5, 6, 7, 6, 5, 5, 6, 7, 7, 7, 7, 7, 15, 11, 14, 13,
  28, 20, 22, 20, 20, 22, 22, 22, 23, 22, 23, 23, 23, 23, 23, 24, 23, 24, 24, 22, 23, 24, 23, 23, 23, 23, 21,
  22, 23, 22, 23, 23, 24, 22, 21, 20, 22, 22, 23, 23, 21, 23, 22, 22, 24, 21, 22, 23, 23, 21, 21, 22, 21, 23,
  22, 23, 23, 20, 22, 22, 22, 23, 22, 22, 23, 26, 26, 20, 19, 22, 23, 22, 25, 26, 26, 26, 27, 27, 26, 24, 25,
  19, 21, 26, 27, 27, 26, 27, 24, 21, 21, 26, 26, 28, 27, 27, 27, 20, 24, 20, 21, 22, 21, 21, 23, 22, 22, 25,
  25, 24, 24, 26, 23, 26, 27, 26, 26, 27, 27, 27, 27, 27, 28, 27, 27, 27, 27, 27, 26, 30,
];
const END_MARK = 256;
const MIN_CODE_BITS = 5;
/** A text is padded to a whole byte with ones. */
const MAX_PADDING_BITS = 7;

/** The two children of each inner node are at twice its number. A leaf is the complement of its symbol. */
const TREE = buildTree();
/** For each inner node and the next four bits: the node that they lead to, and the symbol that they complete or -1. */
const NEXT_NODES = new Uint8Array(256 * 16);
const SYMBOLS = new Int16Array(256 * 16).fill(-1);
for (let step = 0; step < SYMBOLS.length; step++) {
  let node = step >> 4;
  for (let bit = 3; bit >= 0; bit--) {
    node = TREE[2 * node + ((step >> bit) & 1)]!;
    if (node < 0) [SYMBOLS[step], node] = [~node, 0];
  }
  NEXT_NODES[step] = node;
}
const PADDING_NODES = [0];
while (PADDING_NODES.length <= MAX_PADDING_BITS) PADDING_NODES.push(TREE[2 * PADDING_NODES.at(-1)! + 1]!);

export function decodeHuffman(bytes: Buffer, start: number, end: number): string {
  const text = Buffer.allocUnsafe(Math.floor(((end - start) * 8) / MIN_CODE_BITS));
  let [node, length] = [0, 0];
  for (let half = 2 * start; half < 2 * end; half++) {
    const step = node * 16 + (half & 1 ? bytes[half >> 1]! & 15 : bytes[half >> 1]! >> 4);
    const symbol = SYMBOLS[step]!;
    if (symbol === END_MARK) throw new ConnectionError(ErrorCode.compression, 'a header holds the end mark');
    if (symbol >= 0) text[length++] = symbol;
    node = NEXT_NODES[step]!;
  }
  if (!PADDING_NODES.includes(node))
    throw new ConnectionError(ErrorCode.compression, 'a header ends inside a Huffman code');
  return text.toString('latin1', 0, length);
}

function buildTree(): number[] {
  const tree = [0, 0];
  let [code, lastBits] = [-1, MIN_CODE_BITS];
  for (const [symbol, bits] of [...CODE_BITS.entries()].sort((a, b) => a[1] - b[1])) {
    code = (code + 1) << (bits - lastBits);
    lastBits = bits;
    let node = 0;
    for (let bit = bits - 1; bit > 0; bit--)
      node = tree[2 * node + ((code >> bit) & 1)] ||= tree.push(0, 0) / 2 - 1;
    tree[2 * node + (code & 1)] = ~symbol;
  }
  return tree;
}
