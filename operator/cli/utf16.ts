// Windows PowerShell's `>` saves text as UTF-16, with a byte order mark.
import { UserError } from '../platform/errors.ts';
import { MAX_INFLATED_BYTES } from './shown-message.ts';

const ENCODINGS: Readonly<Record<string, string>> = { fffe: 'utf-16le', feff: 'utf-16be' };
const MARK_BYTES = 2;
const MAX_FIRST_LINE_BYTES = 4 * MAX_INFLATED_BYTES;

/**
 * Yields the input as UTF-8 if it begins with the mark of UTF-16, and else as it is. Binary data may begin so too, so
 * `isText` can judge by the first line.
 */
export async function* decodeUtf16(
  input: AsyncIterable<Buffer>,
  isText?: (firstLine: string) => boolean,
): AsyncGenerator<Buffer> {
  const held: Buffer[] = [];
  let heldBytes = 0;
  const findEncoding = (): string | undefined => ENCODINGS[Buffer.concat(held, MARK_BYTES).toString('hex')];
  const firstLine = (): string[] =>
    new TextDecoder(findEncoding()).decode(Buffer.concat(held)).split('\n', 2);
  await using rest = (async function* (): AsyncGenerator<Buffer> {
    yield* input;
  })();
  for (let next; heldBytes < MAX_FIRST_LINE_BYTES && !(next = await rest.next()).done;) {
    const [chunk, before] = [next.value, held.at(-1)];
    held.push(chunk);
    if ((heldBytes += chunk.length) < MARK_BYTES) continue;
    if (!isText || !findEncoding()) break;
    // The two bytes of a newline may be in two chunks.
    if ((chunk.includes('\n') || before?.at(-1) === 10) && firstLine().length > 1) break;
  }
  const encoding = findEncoding();
  if (!encoding || (isText && !isText(firstLine()[0]!))) {
    yield* held;
    return yield* rest;
  }
  const decoder = new TextDecoder(encoding, { fatal: true });
  const decode = (chunk?: Buffer): Buffer => {
    try {
      return Buffer.from(decoder.decode(chunk, { stream: chunk !== undefined }));
    } catch {
      throw new UserError('the input begins as UTF-16 does, but is not valid UTF-16; --raw sends its bytes');
    }
  };
  yield* held.map(decode);
  for await (const chunk of rest) yield decode(chunk);
  yield decode();
}
