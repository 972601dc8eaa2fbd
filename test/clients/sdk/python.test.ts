import { SDKS } from './commands.ts';
import { testSdk } from './scenarios.ts';

testSdk('Python SDK', SDKS['Python SDK']);
