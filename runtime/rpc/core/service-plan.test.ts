import { expect, test } from 'vitest';
import { planService } from './service-plan.ts';

test('a streaming method that subscribes is a fault, and every method is still planned', () => {
  const declaration = {
    methods: { watch: {}, ship: {} },
    grpc: [{ method: 'watch', path: '/Shop/Watch', responseStream: true }],
  };
  const scheduler = { type: 'Simple', queueType: 'Fifo', handlerFactor: 0, readRatio: 0, scanRatio: 0 };
  const subscriptions = [{ method: 'watch' }, { method: 'ship' }];

  const { faults, methods } = planService(declaration, { scheduler, methods: {}, subscriptions });

  expect(faults).toEqual(['the method watch streams, so it cannot subscribe']);
  expect([...methods.keys()]).toEqual(['watch', 'ship']);
});
