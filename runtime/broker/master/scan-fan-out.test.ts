import { expect, test } from 'vitest';
import { Rates } from './rates.ts';

test('a sent message counts once for each group that scans its topic, for as long as they scan', () => {
  let nowMs = 0;
  const rates = new Rates({ now: () => ({ wallMs: 0, monotonicMs: nowMs }), monotonicMs: () => nowMs });
  const sendForAPeriod = () => {
    rates.sent('orders', 100);
    rates.sent('clicks', 100);
    nowMs += 3000;
    rates.tick();
    return rates.scanFanOut.mean;
  };
  rates.sent('orders', 5000);
  sendForAPeriod();

  for (let scan = 0; scan < 30; scan++) rates.scanFanOut.noteScan('orders', `group-${scan % 10}`);
  rates.scanFanOut.noteScan('archive', 'audit');

  expect(sendForAPeriod()).toBe(5);
  expect(sendForAPeriod()).toBe(0);
});
