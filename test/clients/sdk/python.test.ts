import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { testSdk } from './scenarios.ts';

const ENVIRONMENT = join(import.meta.dirname, '../../../build/python');
const PYTHON = join(ENVIRONMENT, 'bin/python');

testSdk('Python SDK', async () => {
  await promisify(execFile)('python3', ['-m', 'venv', ENVIRONMENT]);
  await promisify(execFile)(PYTHON, [
    '-m',
    'pip',
    'install',
    '--quiet',
    '--no-compile',
    'rocketmq-python-client==5.1.2',
  ]);
  return [PYTHON, join(import.meta.dirname, 'driver.py')];
});
