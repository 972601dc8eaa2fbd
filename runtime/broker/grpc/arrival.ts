import type { Http2Session, ServerHttp2Stream } from 'node:http2';

/** The client's own deadline is a little before ours, which began when its request came in. */
const DEADLINE_MARGIN_MS = 100;

/** One ping is out on a connection at a time. All the answers that are written meanwhile share the next. */
const pings = new WeakMap<Http2Session, { last: Promise<unknown>; next?: Promise<boolean> }>();

/**
 * Resolves, once the call has ended, to whether the client read all of the answer while it still waited for it.
 * It reads a connection in order, so its reply to a later ping shows that.
 */
export async function hasArrived(stream: ServerHttp2Stream, deadlineMs: number): Promise<boolean> {
  const { session } = stream;
  if (!session) return false;
  await new Promise((resolve) => stream.once('close', resolve));
  if (!stream.sentTrailers || stream.rstCode) return false;
  return (await nextPing(session)) && Date.now() < deadlineMs - DEADLINE_MARGIN_MS;
}

function nextPing(session: Http2Session): Promise<boolean> {
  const line = pings.getOrInsertComputed(session, () => ({ last: Promise.resolve() }));
  return (line.next ??= line.last.then(() => {
    line.next = undefined;
    return (line.last = ping(session));
  }));
}

function ping(session: Http2Session): Promise<boolean> {
  return new Promise((resolve) =>
    session.destroyed ? resolve(false) : session.ping((error) => resolve(!error)),
  );
}
