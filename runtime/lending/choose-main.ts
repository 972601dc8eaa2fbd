// This is the entry point of the second init container, which runs in the application's image with the lent Node. Its
// argument is the module's path. It leaves two links, which are the main container's command.
import { rmSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { LENT, LENT_DIR } from '../control/lent-runtime.ts';
import { choose } from './choice.ts';
import { inspectImage } from './inspect.ts';

function link(name: string, target: string): void {
  rmSync(join(LENT_DIR, name), { force: true });
  symlinkSync(target, join(LENT_DIR, name));
}

const choice = choose(inspectImage(process.argv[2]!), process.getuid!());
if ('refusal' in choice) {
  console.error(choice.refusal);
  process.exitCode = 1;
} else {
  link(LENT.chosenNode, choice.node);
  link(LENT.chosenScript, choice.script);
  console.log(`${choice.node} will run ${choice.script}, since ${choice.why}`);
}
