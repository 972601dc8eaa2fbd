import { readFileSync } from 'node:fs';
import { LENT_DIR } from '../../control/lent-runtime.ts';

const LENT_NODE = `Sluice's own Node ${process.version} with glibc runs this image, whose Node cannot run the runtime; build the image on the latest Node 24 or 26`;

/** Has a native addon that cannot load in the lent Node say why, whenever it is first needed. */
export function explainAddons(node: Pick<NodeJS.Process, 'execPath' | 'dlopen'> = process): void {
  if (!node.execPath.startsWith(`${LENT_DIR}/`)) return;
  const dlopen = node.dlopen.bind(node);
  node.dlopen = (module, path, ...flags) => {
    // The loader would put a second C library in the process, which can then crash at any later time.
    if (readFileSync(path).includes('libc.musl-')) throw new Error(`${path} is built for musl. ${LENT_NODE}`);
    try {
      dlopen(module, path, ...flags);
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code === 'ERR_DLOPEN_FAILED')
        (error as Error).message = `${LENT_NODE}. ${(error as Error).message}`;
      throw error;
    }
  };
}
