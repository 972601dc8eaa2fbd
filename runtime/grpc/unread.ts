import type { Readable } from 'node:stream';
import { DEFAULT_WINDOW_BYTES } from './limits.ts';

/**
 * Node keeps an object for each DATA frame that a paused stream receives, so a window of empty messages takes
 * megabytes. This copies those frames into one buffer, which the stream gets as one chunk when it resumes.
 */
export function joinChunksWhilePaused(stream: Readable, onJoined?: () => void): void {
  const push = stream.push.bind(stream);
  let room: Buffer | undefined;
  let length = 0;
  const flush = (): void => {
    if (length === 0) return;
    const joined = Buffer.copyBytesFrom(room!, 0, length);
    length = 0;
    push(joined);
  };
  stream.on('resume', flush);
  stream.push = (chunk: Buffer | null) => {
    if (!chunk?.length || !stream.isPaused() || length + chunk.length > DEFAULT_WINDOW_BYTES) {
      flush();
      return push(chunk);
    }
    length += chunk.copy((room ??= Buffer.allocUnsafe(DEFAULT_WINDOW_BYTES)), length);
    onJoined?.();
    // This stops Node from opening the window again.
    return false;
  };
}
