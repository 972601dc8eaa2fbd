import { SDKS } from './commands.ts';
import { testSdk } from './scenarios.ts';

testSdk('Java SDK', SDKS['Java SDK']);
