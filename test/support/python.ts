import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { promisify } from 'node:util';

/** Installs packages from PyPI in an environment of their own under build/, and resolves to that Python. */
export async function pythonWith(...requirements: string[]) {
  const environment = join(
    import.meta.dirname,
    '../../build/python',
    requirements.join().replaceAll(/\W+/g, '-'),
  );
  const python = join(environment, 'bin/python');
  await promisify(execFile)('python3', ['-m', 'venv', environment]);
  await promisify(execFile)(python, ['-m', 'pip', 'install', '--quiet', '--no-compile', ...requirements]);
  return python;
}
