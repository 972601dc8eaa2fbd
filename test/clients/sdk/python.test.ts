import { join } from 'node:path';
import { pythonWith } from '../../support/python.ts';
import { testSdk } from './scenarios.ts';

testSdk('Python SDK', async () => [
  // It signs with its local time, and no zone is further west.
  'env',
  'TZ=WEST+12',
  await pythonWith('rocketmq-python-client==5.1.2'),
  join(import.meta.dirname, 'driver.py'),
]);
