import { expect, test } from 'vitest';
import { EXPOSED_SPECS, GUARDED_SPECS } from '../../test/support/exposures.ts';
import { brokerCluster } from '../../test/support/resources.ts';
import { noticeExposure } from '../controllers/notices.ts';
import { validateResource, validStored } from './validate.ts';

test.each(EXPOSED_SPECS)('%j is refused when new, and is served and named when stored', (spec) => {
  const object = brokerCluster('a', spec);

  expect(validateResource('BrokerCluster', object)).toEqual({
    errors: [{ path: ['spec', 'external'], message: expect.stringContaining('allowPlaintext') }],
  });
  expect(noticeExposure(validStored('BrokerCluster', object)!)).toMatchObject({ holds: true });
});

test.each(GUARDED_SPECS)('%j is valid, and not exposed', (spec) => {
  const object = brokerCluster('a', spec);

  expect(validateResource('BrokerCluster', object)).toHaveProperty('value');
  expect(noticeExposure(validStored('BrokerCluster', object)!)).toMatchObject({ holds: false });
});
