import { IncomingMessage } from 'node:http';

/** A request can give its body straight to one reader, which spares it the events and ticks of a flowing stream. */
export class HttpRequest extends IncomingMessage {
  /** This takes each chunk, and then null. It must be set in the turn in which the request begins. */
  onChunk: ((chunk: Buffer | null) => void) | undefined = undefined;

  override push(chunk: Buffer | null): boolean {
    if (!this.onChunk) return super.push(chunk);
    this.onChunk(chunk);
    if (chunk) return true;
    this.onChunk = undefined;
    return super.push(null);
  }
}
