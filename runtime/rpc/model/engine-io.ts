const ENGINE_IO_QUERY = /[?&]EIO=\d/;

/** Tells whether a request belongs to a session of Engine.IO, on which Socket.IO runs. */
export function isEngineIo(url: string): boolean {
  return ENGINE_IO_QUERY.test(url);
}
