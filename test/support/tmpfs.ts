// Small real volumes. Mounting needs root, and `make` gives these tests a mount namespace of their own.
import { execFileSync } from 'node:child_process';
import { mkdirSync, statfsSync } from 'node:fs';

export function mountTmpfs(path: string, bytes: number): Disposable {
  mkdirSync(path, { recursive: true });
  execFileSync('mount', ['-t', 'tmpfs', '-o', `size=${bytes}`, 'none', path]);
  return { [Symbol.dispose]: () => void execFileSync('umount', ['--lazy', path]) };
}

export function usedShare(path: string) {
  const { bavail, blocks } = statfsSync(path);
  return 1 - bavail / blocks;
}
