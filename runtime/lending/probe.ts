// An image's Node runs this, and exits with 0 if it can move a socket to another thread. That is the newest thing that
// the runtime needs, and release lines got it at different times, so a version number would not tell.
import { type AddressInfo, connect, createServer } from 'node:net';
import { MessageChannel, type Transferable } from 'node:worker_threads';

const server = createServer({ pauseOnConnect: true }, (socket) => {
  new MessageChannel().port1.postMessage(socket, [socket as unknown as Transferable]);
  process.exit(0);
});
server.listen(0, '127.0.0.1', () => connect((server.address() as AddressInfo).port, '127.0.0.1'));
