import { expect, test } from 'vitest';
import { TrafficMeter } from './traffic-meter.ts';

function setUp(count: number) {
  const sockets = Array.from({ length: count }, () => ({ bytesRead: 0, bytesWritten: 0, writableLength: 0 }));
  const meter = new TrafficMeter();
  const countBusy = (adopted = 0, connectionCount = count) =>
    meter.take({ sockets: sockets as never, connectionCount }, adopted).busyConnections;
  return { sockets, countBusy };
}

test('a connection is busy only while it carries much, either way', () => {
  const { sockets, countBusy } = setUp(5);
  sockets[0]!.bytesRead = sockets[1]!.bytesWritten = 1e9;

  expect([countBusy(), countBusy()]).toEqual([2, 0]);
});

test('many light connections count as a few busy ones', () => {
  const { sockets, countBusy } = setUp(256);
  for (const socket of sockets) socket.bytesRead = 1024;

  expect(countBusy()).toBe(4);
});

test('connections that came and went count, and so do those with no socket to look at', () => {
  const { countBusy } = setUp(0);

  expect([countBusy(160), countBusy(160), countBusy(160, 3)]).toEqual([10, 0, 3]);
});
