import { defineConfig } from 'vitest/config';

/** Suites that start real processes run few files at a time, so that they do not starve each other. */
const withProcesses = (name, timeoutMs) => ({
  test: {
    name,
    include: [`test/${name}/**/*.test.ts`],
    fileParallelism: false,
    testTimeout: timeoutMs,
    hookTimeout: timeoutMs,
    expect: { poll: { timeout: timeoutMs / 2, interval: 50 } },
  },
});

const withClients = (name) => ({
  ...withProcesses(name, 180_000).test,
  // Scenarios mostly wait for the clients' timers.
  maxConcurrency: 40,
  expect: { poll: { timeout: 90_000, interval: 200 } },
});

export default defineConfig({
  test: {
    expect: { requireAssertions: true },
    projects: [
      {
        test: {
          name: 'unit',
          include: ['{operator,runtime,test/simulation}/**/*.test.ts'],
          testTimeout: 60_000,
        },
      },
      {
        test: {
          ...withProcesses('integration', 90_000).test,
          fileParallelism: true,
          maxWorkers: 2,
          maxConcurrency: 40,
          sequence: { groupOrder: 1 },
        },
      },
      withProcesses('package', 240_000),
      withProcesses('faults', 120_000),
      {
        test: {
          ...withProcesses('upgrade', 120_000).test,
          fileParallelism: true,
          maxWorkers: 2,
          sequence: { groupOrder: 5 },
        },
      },
      { test: { ...withClients('clients'), include: ['test/clients/*.test.ts'] } },
      {
        test: {
          ...withClients('clients/sdk'),
          fileParallelism: true,
          maxWorkers: 2,
          sequence: { groupOrder: 4 },
        },
      },
      {
        test: {
          ...withProcesses('cluster', 300_000).test,
          include: ['test/cluster/*.test.ts'],
          globalSetup: 'test/cluster/install.ts',
          // Each has a namespace of its own, and mostly waits for Kubernetes.
          fileParallelism: true,
          maxWorkers: 3,
          sequence: { groupOrder: 2 },
        },
      },
      {
        test: {
          ...withProcesses('cluster/alone', 300_000).test,
          globalSetup: 'test/cluster/install.ts',
          sequence: { groupOrder: 3 },
        },
      },
    ],
  },
});
