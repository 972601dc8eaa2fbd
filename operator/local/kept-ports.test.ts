import { mkdtemp, readdir, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { KeptPorts } from './kept-ports.ts';

const cluster = { kind: 'RpcCluster', metadata: { name: 'a', namespace: 'default' } } as const;
const owner = { cluster, name: 'a-rpc', listener: 'http' } as const;

async function newFolder() {
  const folder = await mkdtemp(join(tmpdir(), 'sluice-ports-'));
  onTestFinished(() => rm(folder, { recursive: true }));
  return folder;
}

test('ports that were not opened keep nothing', async () => {
  const folder = await newFolder();
  const ports = new KeptPorts(folder, vi.fn());

  await ports.keep(owner, 40_000);

  expect([ports.get(owner), await readdir(folder)]).toEqual([undefined, []]);
});

test.each(['{"default/a-rpc/h', '{"default/a-rpc/http":70000}'])(
  'the file %s is reported and replaced',
  async (text) => {
    const folder = await newFolder();
    await writeFile(join(folder, 'ports.json'), text);
    const repaired = vi.fn();
    const [first, second] = [new KeptPorts(folder, vi.fn()), new KeptPorts(folder, vi.fn())];

    await first.open(repaired);
    await first.keep(owner, 40_000);
    await second.open(repaired);

    expect(repaired.mock.calls).toEqual([[expect.stringContaining('ports.json was damaged')]]);
    expect(second.get(owner)).toBe(40_000);
  },
);
