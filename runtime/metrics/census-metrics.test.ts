import { expect, test } from 'vitest';
import { CensusMetrics } from './census-metrics.ts';

const NOTHING = { topics: [], groups: [], subscriptions: [], traffic: new Map() };
const user = (name: string) => ({ name, publish: [], subscribe: [], administer: [] });

async function valuesOf(name: string, censuses: object[], users = [user('app')]) {
  const metrics = new CensusMetrics();
  const values: number[][] = [];
  for (const census of censuses) {
    const registry = metrics.add({ ...NOTHING, ...census }, { mode: 'Required', users }, 0);
    values.push((await registry.getSingleMetric(name)!.get()).values.map(({ value }) => value));
  }
  return values;
}

test('a counter does not fall when deliveries are taken back, or when its row has been away', async () => {
  const censuses = [10, -4, 5, undefined, 1].map((delivered) => ({
    subscriptions: delivered ? [{ names: ['g', 't'], tenant: '', values: { delivered } }] : [],
  }));

  expect(await valuesOf('sluice_group_delivered_messages_total', censuses)).toEqual([
    [10],
    [10],
    [11],
    [],
    [12],
  ]);
});

test("a user's counter goes on when the user is made again", async () => {
  const censuses = [100, 150, 20].map((publishedBytes) => ({
    traffic: new Map([['app', { publishedBytes }]]),
  }));

  expect(await valuesOf('sluice_user_published_bytes_total', censuses)).toEqual([[100], [150], [170]]);
});

test('users past the limit share a label, and no byte is lost', async () => {
  const users = Array.from({ length: 600 }, (_, at) => user(`u${at}`));
  const traffic = new Map(users.map(({ name }) => [name, { publishedBytes: 1 }]));

  const [values] = await valuesOf('sluice_user_published_bytes_total', [{ traffic }], users);

  expect(values).toEqual([...Array(500).fill(1), 100]);
});
