import { readFile } from 'node:fs/promises';
import { expect, test } from 'vitest';
import { CLIENTS, type ClientName } from './clients.ts';
import { SCENARIOS } from './scenarios/index.ts';

test('the table in docs/compatibility.md says what the scenarios run', async () => {
  const clients = Object.keys(CLIENTS) as ClientName[];
  const page = await readFile(new URL('../../docs/compatibility.md', import.meta.url), 'utf8');
  const section = page.split(/^## Tested\n/m)[1]!.split(/^#/m)[0]!;

  const [header, , ...rows] = section.match(/^\|.*\|$/gm)!.map((line) =>
    line
      .split('|')
      .slice(1, -1)
      .map((cell) => cell.trim())
      .join(' | '),
  );

  expect(header).toBe(['Feature', ...clients].join(' | '));
  expect(rows.toSorted()).toEqual(
    SCENARIOS.map((it) =>
      [it.feature, ...clients.map((client) => (it.clients.includes(client) ? 'yes' : ''))].join(' | '),
    ).toSorted(),
  );
});
