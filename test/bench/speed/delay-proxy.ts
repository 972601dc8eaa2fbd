// A child process that forwards TCP on loopback, holding every chunk back. It tells its parent its port, and is told the target's.
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';

const delayMs = Number(process.argv[2]);
let target = 0;

function relay(from: Socket, to: Socket) {
  from.on('data', (chunk) => (delayMs > 0 ? setTimeout(() => to.write(chunk), delayMs) : to.write(chunk)));
  from.on('error', () => undefined).on('close', () => to.destroy());
}

const server = createServer({ noDelay: true }, (near) => {
  const far = connect({ host: '127.0.0.1', port: target, noDelay: true });
  relay(near, far);
  relay(far, near);
}).listen(0, '127.0.0.1', () => process.send!((server.address() as AddressInfo).port));
process.on('message', (port: number) => (target = port)).on('disconnect', () => process.exit());
