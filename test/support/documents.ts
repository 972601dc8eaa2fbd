// The code that the manual shows.
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { parseAllDocuments } from 'yaml';
import { answering, brokerCluster, rpcCluster } from './resources.ts';

const ROOT = join(import.meta.dirname, '../..');
const PAGES = ['README.md', ...readdirSync(join(ROOT, 'docs')).map((name) => `docs/${name}`)].filter((name) =>
  name.endsWith('.md'),
);

export function codeBlocks(language: RegExp, pages = PAGES) {
  return pages.flatMap((page) =>
    [...readFileSync(join(ROOT, page), 'utf8').matchAll(/^```(\w+)\n([^]*?)^```$/gm)]
      .filter((match) => language.test(match[1]!))
      .map((match) => ({ page, text: match[2]! })),
  );
}

/** The commands of a shell block. A line that ends in a backslash goes on in the next. */
export const commandsOf = (block: string) => block.trim().split(/(?<!\\)\n/);

/** These blocks are for other programs. The cluster test of autoscaling uses them. */
const FOREIGN_YAML = /^(# In the configuration of|apiVersion: (autoscaling|keda.sh)\/)/;

/** A fragment is put in the spec of the kind that its first line names. */
export function documentedManifests() {
  return codeBlocks(/^yaml$/)
    .filter(({ text }) => !FOREIGN_YAML.test(text))
    .flatMap(({ page, text }) =>
      parseAllDocuments(text).map((document) => {
        const value = document.toJS();
        const kind = /^# In the spec of an? (\w+)/.exec(text)?.[1];
        if (kind === 'BrokerCluster') return { page, manifest: brokerCluster('a', value) };
        return {
          page,
          manifest: kind ? rpcCluster('a', { module: { inline: answering(1) }, ...value }) : value,
        };
      }),
    );
}
