import { SDKS } from '../clients/sdk/commands.ts';
import { testSdk } from '../clients/sdk/scenarios.ts';

testSdk('Node.js SDK', SDKS['Node.js SDK']);
