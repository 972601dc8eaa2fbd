import { join } from 'node:path';
import { testSdk } from '../clients/sdk/scenarios.ts';

testSdk('Node.js SDK', async () => [
  process.execPath,
  join(import.meta.dirname, '../clients/sdk/node-driver.ts'),
]);
