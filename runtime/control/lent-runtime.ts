/** Sluice's image has the runtime here, and so has every image that is built from it. */
export const IMAGE_ROOT = '/app';
export const POD_SCRIPT = 'dist/runtime/main.js';

/** A pod whose image may have no runtime is lent one, on a volume that is mounted here. */
export const LENT_DIR = '/.sluice';

/** These paths start from that volume. */
export const LENT = {
  package: 'package',
  /** This is Sluice's Node, beside the libraries that it needs. */
  node: 'lib/node',
  /** These two links lead to the Node and the script that suit the image. */
  chosenNode: 'node',
  chosenScript: 'main.js',
} as const;
