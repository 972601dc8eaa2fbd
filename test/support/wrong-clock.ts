import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

/** Processes that start with `execArgv` have clocks that are wrong by what `setError` says: all, or the one with `pid`. */
export async function wrongClocks() {
  const folder = await mkdtemp(join(tmpdir(), 'sluice-clock-'));
  const [errorPath, preload] = [join(folder, 'error.json'), join(folder, 'clock.cjs')];
  const setError = (errorMs: number, pid?: number) => writeFile(errorPath, JSON.stringify({ errorMs, pid }));
  await setError(0);
  await writeFile(
    preload,
    `const trueNow = Date.now;
    let error = { errorMs: 0 };
    Date.now = () => {
      try { error = JSON.parse(require('node:fs').readFileSync(${JSON.stringify(errorPath)})); } catch {}
      return trueNow() + ((error.pid ?? process.pid) === process.pid ? error.errorMs : 0);
    };`,
  );
  return { execArgv: ['--require', preload], setError, remove: () => rm(folder, { recursive: true }) };
}
