import { copyFileSync, cpSync, existsSync, mkdirSync, readdirSync, rmSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { LENT } from '../control/lent-runtime.ts';
import { relocate } from './relocate.ts';

const PACKAGE_PARTS = ['package.json', 'dist/runtime', 'node_modules'];
/** No pod loads these, and they are most of the files. */
const UNUSED = /\/node_modules\/(@kubernetes|@types|\.bin)$|\.(d\.[cm]?ts|map|md)$/;
/** Addons may need these parts of the C library, which must be of the same release as the rest. */
const MORE_LIBRARIES = ['librt.so.1', 'libresolv.so.2', 'libutil.so.1'];

/** Copies the runtime, and the Node that runs this, to a volume. A pod that restarts may find an earlier copy there. */
export function copyRuntime(packageDir: string, volume: string): void {
  for (const name of readdirSync(volume)) rmSync(join(volume, name), { recursive: true });
  for (const part of PACKAGE_PARTS) {
    const options = { recursive: true, filter: (path: string) => !UNUSED.test(path) };
    cpSync(join(packageDir, part), join(volume, LENT.package, part), options);
  }
  copyNode(join(volume, LENT.node));
}

function copyNode(node: string): void {
  const folder = dirname(node);
  const loader = join(folder, 'ld.so');
  const { sharedObjects } = process.report.getReport() as { sharedObjects: string[] };
  const loaded = sharedObjects.filter((path) => path.startsWith('/'));
  const beside = loaded.flatMap((path) => MORE_LIBRARIES.map((name) => join(dirname(path), name)));
  mkdirSync(folder);
  for (const path of new Set([...loaded, ...beside.filter((it) => existsSync(it))]))
    copyFileSync(path, basename(path).startsWith('ld-') ? loader : join(folder, basename(path)));
  copyFileSync(process.execPath, node);
  relocate(node, loader, folder);
}
