import { expect, test } from 'vitest';
import { clusterIpOf, findService } from './service-names.ts';

const services = ['default', 'shop'].map((namespace, at) => ({
  name: 'orders-rpc',
  namespace,
  clusterIp: clusterIpOf(at),
  ports: {},
}));

test.each([
  { host: 'orders-rpc', from: 'shop', found: 'shop' },
  { host: 'orders-rpc', from: 'default', found: 'default' },
  { host: 'Orders-RPC.shop.svc', from: 'default', found: 'shop' },
  { host: 'orders-rpc', from: 'other', found: undefined },
  { host: 'orders-rpc.shop.', from: 'shop', found: undefined },
  { host: 'orders-rpc.shop.example.com', from: 'shop', found: undefined },
  { host: 'orders', from: 'shop', found: undefined },
])('$host in $from leads to $found', ({ host, from, found }) => {
  expect(findService(services, host, from)?.namespace).toBe(found);
});
