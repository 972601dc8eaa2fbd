import { once } from 'node:events';
import { createServer } from 'node:net';

/** Tells whether a server could listen on this port now. */
export async function isFree(port: number, host: string): Promise<boolean> {
  const server = createServer((socket) => socket.destroy());
  try {
    await once(server.listen(port, host), 'listening');
  } catch {
    return false;
  }
  await server[Symbol.asyncDispose]();
  return true;
}
