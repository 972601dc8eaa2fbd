// This is the entry point of the first init container, which runs in Sluice's image.
import { IMAGE_ROOT, LENT_DIR } from '../control/lent-runtime.ts';
import { copyRuntime } from './copy.ts';

copyRuntime(IMAGE_ROOT, LENT_DIR);
