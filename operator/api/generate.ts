import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { stringify } from 'yaml';
import { buildCrd } from './crd.ts';
import { KINDS } from './kinds.ts';
import { renderReference } from './reference.ts';

/** Returns the text of each generated file, keyed by its path in the repository. */
export function generatedFiles(): Map<string, string> {
  const files = new Map([['docs/api.md', renderReference()]]);
  for (const [kind, definition] of Object.entries(KINDS)) {
    // Kubernetes reads YAML 1.1, in which more bare words are booleans.
    const yaml = stringify(buildCrd(kind, definition), {
      version: '1.1',
      aliasDuplicateObjects: false,
      lineWidth: 0,
    });
    const text = `# Generated from operator/api by \`make crds\`.\n${yaml}`;
    files.set(`crds/${definition.plural}.yaml`, text);
    // A chart cannot read files outside its own folder.
    files.set(`charts/sluice/files/${definition.plural}.yaml`, text);
  }
  return files;
}

if (import.meta.main) {
  for (const [path, text] of generatedFiles()) {
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, text);
  }
}
