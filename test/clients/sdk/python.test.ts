import { join } from 'node:path';
import { pythonWith } from '../../support/python.ts';
import { testSdk } from './scenarios.ts';

testSdk('Python SDK', async () => [
  await pythonWith('rocketmq-python-client==5.1.2'),
  join(import.meta.dirname, 'driver.py'),
]);
