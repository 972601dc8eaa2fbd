import dns from 'node:dns';
import { once } from 'node:events';
import { connect } from 'node:net';
import { expect, test, vi } from 'vitest';
import { redirectConnections } from './connections.ts';
import { answerLookups } from './lookups.ts';

test("a port that a Service does not have is left to the system's lookup, by name or by address", async () => {
  const service = { name: 'a-rpc', namespace: 'default', clusterIp: '127.96.0.1', ports: { 8080: 1 } };
  vi.spyOn(dns, 'lookup').mockImplementation((host, _, callback) =>
    process.nextTick(callback, new Error(`the system was asked for ${host}`)),
  );
  redirectConnections((host) => (host === service.name || host === service.clusterIp ? service : undefined));
  answerLookups((host) => (host === service.name ? service.clusterIp : undefined));

  for (const host of [service.name, service.clusterIp])
    await expect(once(connect(5432, host), 'connect')).rejects.toThrow('the system was asked for a-rpc');
});
