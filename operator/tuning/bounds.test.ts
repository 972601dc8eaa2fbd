import { expect, test } from 'vitest';
import { resolveBounds, startingSizes } from './bounds.ts';

const MIB = 1024 * 1024;

test.each([
  ['RpcCluster', {}, 64],
  ['RpcCluster', { cpuCores: 0.5 }, 1],
  ['RpcCluster', { cpuCores: 2.5 }, 3],
  ['RpcCluster', { cpuCores: 8, memoryBytes: 512 * MIB }, 3],
  ['RpcCluster', { memoryBytes: 64 * MIB }, 1],
  ['BrokerCluster', { cpuCores: 8, memoryBytes: 512 * MIB }, 7],
])('a %s with limits of %j may have %d IO threads', (kind, limits, max) => {
  expect(resolveBounds(kind, {}, limits).ioThreads).toEqual({ min: 1, max });
});

test('what the user gave wins over the defaults and the limits', () => {
  const bounds = resolveBounds('RpcCluster', { handlers: { max: 4 }, workers: { min: 3 } }, { cpuCores: 1 });

  expect(bounds).toMatchObject({ handlers: { min: 2, max: 4 }, workers: { min: 3, max: 3 } });
  expect(startingSizes(bounds)).toEqual({ handlers: 4, ioThreads: 1, workers: 3 });
});

test('a broker has no workers, and its sends, reads and scans are apart from the start', () => {
  expect(startingSizes(resolveBounds('BrokerCluster', {}))).toEqual({
    handlers: 30,
    ioThreads: 1,
    workers: 0,
    executors: { 'default.write': 10, 'default.read': 12, 'default.scan': 8 },
  });
});
