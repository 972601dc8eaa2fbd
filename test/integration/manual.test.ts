import { existsSync, globSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { sluice, startDev } from '../support/dev.ts';
import { codeBlocks, commandsOf, documentedManifests } from '../support/documents.ts';
import { rpcCluster } from '../support/resources.ts';

test.each(documentedManifests())('a manifest in $page is valid', async ({ manifest }) => {
  const { code, stderr } = await sluice(['plan', '-'], JSON.stringify(manifest));

  expect(code, stderr).toBe(0);
});

test('every module in the manual loads and serves', async () => {
  const modules = codeBlocks(/^[jt]s$/).filter(({ page }) => !/client|testing/.test(page));
  const manifests = modules.map(({ text }, at) =>
    rpcCluster(`module-${at}`, {
      module: { language: 'TypeScript', inline: `${text}\nexport const more = () => 1;` },
      scheduler: { queueType: text.includes('class CallQueue') ? 'Custom' : 'Fifo' },
    }),
  );

  await using dev = await startDev({ manifests });

  expect((await dev.ps()).map(({ ready }) => ready)).toEqual(Array(7).fill(true));
});

test("CI runs every make target that the README lists, and `make demo-cluster` the README's other lines", () => {
  const targetsOf = (text: string) => text.match(/^make [a-z-]+/gm)?.toSorted();
  const [targets, install, ...others] = codeBlocks(/^sh$/, ['README.md']).map(({ text }) => text);

  expect(targetsOf(readFileSync('.ci/run', 'utf8'))).toEqual(targetsOf(targets!));
  expect(commandsOf(install!)).toContainEqual(expect.stringMatching(/^helm install/));
  expect(others).toEqual([]);
});

test('every link leads to a file, and to a heading that it has', () => {
  const anchorsOf = (page: string) =>
    [...readFileSync(page, 'utf8').matchAll(/^#+ (.*)/gm)].map(([, heading]) =>
      heading!
        .toLowerCase()
        .replaceAll(/[^\w -]/g, '')
        .replaceAll(' ', '-'),
    );
  const broken = globSync(['*.md', 'docs/*.md']).flatMap((page) =>
    [...readFileSync(page, 'utf8').matchAll(/\]\((?!https?:)([^)#]*)#?([^)]*)\)/g)].flatMap(
      ([link, path, anchor]) => {
        const target = path ? join(dirname(page), path) : page;
        return existsSync(target) && (!anchor || anchorsOf(target).includes(anchor))
          ? []
          : `${page}: ${link}`;
      },
    ),
  );

  expect(broken).toEqual([]);
});
