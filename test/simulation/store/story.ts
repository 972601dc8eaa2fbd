// The course of one run: the store is written to and crashes several times, and must then give its space back.
import { fileName } from '../../../runtime/broker/storage/log-files.ts';
import { Broken } from '../broken.ts';
import { checkNoLeak } from '../leaks.ts';
import { DATA_FOLDER } from '../node/node-process.ts';
import { Life } from './life.ts';
import type { Ending } from './volume.ts';
import type { World } from './world.ts';

/** This is the longest that a timer is set for. */
const TIMERS_DUE_MS = 21_000;
/** A store with nothing to do changes no file for this long. */
const REST_MS = 3000;
/** The last segments, the indexes of those, the checkpoint and the reserve may take this much. */
const SLACK_BYTES = 96 * 1024;

export async function tellStory(world: World) {
  for (const ending of world.mix.endings) {
    await live(world, ending);
    disturb(world);
  }
  const life = new Life(world);
  await life.run(() => finish(world, life));
}

function disturb({ random, mix, volumes, counts, trace }: World) {
  if (random.chance(mix.absenceChance)) {
    trace?.('the other disk takes over');
    volumes.reverse();
  }
  const damage = random.chance(mix.damageChance) && volumes[0].damage(random);
  if (!damage) return;
  trace?.(damage);
  counts.damages++;
}

async function live(world: World, ending: Ending) {
  const { random, counts, disk, mix, trace } = world;
  const [volume] = world.volumes;
  const life = new Life(world);
  const { promise: ended, resolve: end } = Promise.withResolvers<void>();
  if (ending !== 'Close') life.dieInChange(random.pick([0.1, 0.1, 0.02]), end);
  let lastChange = '';
  life.onChange = (what) => {
    trace?.(what);
    lastChange = what;
    if (/^rename.*sorted$/.test(what)) counts.rewrites++;
    if (/^rename.*empty$/.test(what)) counts.deletions++;
    if (random.chance(mix.fullChance)) world.fillDisk();
  };
  const work = async () => {
    await life.begin();
    volume.endings.clear();
    await life.work();
    if (ending === 'Close' || random.chance(0.2)) await life.close();
  };
  life
    .run(work)
    .then(end)
    .catch((error: unknown) => world.timeline.fail(error));
  await ended;

  trace?.(`the process ends by ${ending}`);
  life.end();
  const { catalog, indexes } = life.store ?? {};
  const indexed = new Set(catalog?.files.filter((file) => indexes.bytesOf(file) > 0).map(fileName));
  volume.endings.add(ending);
  counts[ending]++;
  counts.crashesInOpening += Number(!life.store);
  counts.crashesInSkips += Number(life.store?.log.skippedFrom !== undefined);
  counts.crashesInRewrites += Number(ending !== 'Close' && lastChange.includes('sorted'));
  if (ending === 'PowerCut') {
    volume.boots++;
    disk.losePower(random);
    // Only now is its name known to be flushed.
    volume.hasCheckpoint ||= disk.find(`${DATA_FOLDER}/checkpoint`) !== undefined;
  }
  for (const name of disk.filesIn(`${DATA_FOLDER}/log`).keys())
    if (!indexed.has(name)) volume.unindexed.add(name);
}

async function finish(world: World, life: Life) {
  let changedAtMs = 0;
  life.onChange = (what) => {
    world.trace?.(what);
    changedAtMs = world.timeline.nowMs;
  };
  await life.begin();
  const { disk, model, timeline } = world;
  const settle = async () => {
    life.writer.snapshot();
    await life.awaitApplied();
    // A small record's index and frame are nearly as large as it is.
    const boundBytes = model.contents.live.reduce((sum, { size }) => sum + 1.5 * size + 200, SLACK_BYTES);
    const describe = () => `${disk.usedBytes} bytes are in use, where ${boundBytes} would do`;
    await life.until(() => disk.usedBytes <= boundBytes, 'space not freed', describe);
    await life.until(
      () => timeline.nowMs - changedAtMs > REST_MS,
      'no service',
      () => 'the files never come to rest',
    );
    checkNoLeak(disk, life.store);
    await life.readAll();
  };
  await settle();
  await timeline.skip(TIMERS_DUE_MS);
  life.writer.endEverything();
  await settle();
  await life.close();
  if (life.files.openHandles > 0) throw new Broken('leaked file', 'a closed store has files open');
}
