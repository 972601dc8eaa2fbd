// The course of one run: a shard is set up, goes through a storm of faults under load, heals, and is judged.
import type { CallType, Params } from '../../../runtime/broker/model/messages.ts';
import { retryTopic } from '../../../runtime/broker/model/names.ts';
import { Property } from '../../../runtime/broker/model/properties.ts';
import { TICK_MS } from '../../../runtime/broker/replication/protocol.ts';
import { Administrator, PROBE_TOPIC } from './administrator.ts';
import { Broken } from './broken.ts';
import { Client } from './client.ts';
import { Faults } from './faults.ts';
import { runHog, UNTRACKED } from './hog.ts';
import { checkAlways, checkWithoutLosses, findUnconsumed } from './invariants.ts';
import { STALL_RECOVERY_MS } from './network.ts';
import { PopConsumer } from './pop-consumers.ts';
import { Producer, TOPIC, toSend } from './producers.ts';
import { PullConsumer } from './pull-consumers.ts';
import { Subscriber } from './subscriber.ts';
import type { World } from './world.ts';

const RECOVERY_LIMIT_MS = 20_000;
/** Consumers that are given nothing new for this long are stuck. No timer, retry, lock or check of a run is as long. */
const STUCK_MS = 150_000;
/** It is longer than any call is held, and than a new master keeps the members of its groups. */
const LAST_SKIP_MS = 40_000;

/** Takes the place of the random faults. */
export type Script = (world: World, faults: Faults) => Promise<void>;

export class Story {
  readonly #world: World;
  readonly #faults: Faults;
  readonly #administrator: Administrator;
  readonly #clients: Client[] = [];

  constructor(world: World) {
    this.#world = world;
    this.#faults = new Faults(world);
    this.#administrator = new Administrator(world);
  }

  async tell(script?: Script) {
    const world = this.#world;
    for (const machine of world.machines) world.start(machine);
    await this.#awaitRecovery();
    await this.#administrator.setUp();
    // Within two ticks every replica has had the shard's time from the master.
    if (world.mix.faults.includes('clockJump')) await world.timeline.sleep(2 * TICK_MS);

    world.phase = 'Storm';
    this.#startClients();
    await (script?.(world, this.#faults) ?? this.#storm());

    world.phase = 'Healing';
    world.trace?.('HEALING');
    await this.#heal();
    await this.#checkService();
    const unconsumed = await this.#awaitConsumption();

    await this.#checkNothingIsLeft();
    this.#judge(unconsumed);
  }

  #startClients() {
    const world = this.#world;
    const { mix, random } = world;
    const queues = Array.from({ length: mix.queues }, (_, queueId) => ({ topic: TOPIC, queueId }));
    for (const [at, kind] of mix.producers.entries()) {
      const producer = new Producer(world, `producer${at}`, kind);
      this.#start(producer, [producer.run()]);
    }
    for (const group of mix.groups) {
      const retries = this.#administrator.readsRetries(group) ? [retryTopic(group)] : [];
      const size = { pop: 1 + random.below(2), subscribe: 1, pull: 1, lock: 2 }[group];
      for (const name of Array.from({ length: size }, (_, at) => `${group}${at}`)) {
        if (group === 'pop' || group === 'subscribe') {
          const consumer = new (group === 'pop' ? PopConsumer : Subscriber)(world, name, group);
          this.#start(
            consumer,
            [TOPIC, ...retries].map((topic) => consumer.run(topic)),
          );
        } else {
          const consumer = new PullConsumer(world, name, group);
          const all = [...queues, ...retries.map((topic) => ({ topic, queueId: 0 }))];
          this.#start(
            consumer,
            all.map((queue) => (group === 'lock' ? consumer.runWithLock(queue) : consumer.run(queue))),
          );
        }
      }
    }
    this.#start(this.#administrator, [this.#administrator.run(), ...(mix.hasHog ? [runHog(world)] : [])]);
  }

  #start({ client }: { readonly client: Client }, loops: readonly Promise<void>[]) {
    this.#clients.push(client);
    for (const loop of loops) loop.catch((error: unknown) => this.#world.timeline.fail(error));
  }

  async #storm() {
    const { timeline, random, mix, machines } = this.#world;
    for (let leftMs = mix.stormMs; leftMs > 0;) {
      // A fault that comes right after another meets the election which that one caused.
      const gapMs = random.chance(0.2) ? random.between(0, 100) : random.between(0.1, 1.9) * mix.faultGapMs;
      await timeline.sleep(Math.min(gapMs, leftMs));
      if ((leftMs -= gapMs) <= 0) return;
      const areClocksRight = machines.every(({ clockErrorMs }) => clockErrorMs === 0);
      if (areClocksRight && random.chance(0.12)) await timeline.skip(random.pick([5000, 12_000, 35_000]));
      else await this.#strike();
    }
  }

  /** Calls take little of a run's time, so most faults are aimed at one. */
  async #strike() {
    const world = this.#world;
    const { timeline, random, mix } = world;
    if (random.chance(0.7)) {
      await Promise.race([timeline.sleep(500), new Promise<void>((resolve) => (world.onCall = resolve))]);
      await timeline.sleep(random.between(0, 2 * mix.networkMs + mix.flushMs));
    }
    this.#faults.inject(random.pick(mix.faults));
  }

  async #heal() {
    const world = this.#world;
    this.#faults.undoAll();
    // One dead letter keeps all later segments, so a full log needs a larger volume.
    world.settings = { ...world.settings, storage: { ...world.settings.storage, sizeBytes: 2 ** 30 } };
    for (const { member } of world.processes) member.configure(world.settings);
    await this.#awaitRecovery();
    // Any member that is in sync must be able to take over.
    if (world.counts.wipe + world.counts.lostFirstSegment > 0) {
      this.#faults.inject('kill', world.master, 2000);
      await world.timeline.sleep(2000);
      await this.#awaitRecovery();
    }
  }

  /** Waits until the shard's status says that all is well. */
  async #awaitRecovery() {
    const { timeline, operator, processes } = this.#world;
    for (let waitedMs = 0; !this.#isHealthy(); waitedMs += 100) {
      if (waitedMs > RECOVERY_LIMIT_MS) {
        const facts = [
          operator.waitingFor,
          operator.record,
          processes.map(({ replica }) => replica.status()),
        ];
        throw new Broken('no service', `the shard does not recover: ${JSON.stringify(facts)}`);
      }
      await timeline.sleep(100);
    }
  }

  #isHealthy() {
    const { master, machines, operator } = this.#world;
    const isInSync = machines.every(({ process }) => {
      const status = process?.replica.status();
      const isCurrent = status?.epoch === operator.record?.epoch && !status?.handover && !status?.proposal;
      return isCurrent && status?.isInSync && process!.replica.caughtUp;
    });
    return isInSync && master?.process?.publishedStatus?.writable === true;
  }

  /** A client may need a few tries, since an election that the last faults caused may still be to come. */
  async #checkService() {
    const world = this.#world;
    const client = new Client(world, 'probe', 'shop');
    this.#clients.push(client);
    const probe = async <Type extends CallType>(type: Type, params: Params<Type>) => {
      for (let tries = 1; ; tries++) {
        const { isOk, answer } = await client.call(type, params);
        if (isOk || tries === 3)
          return isOk ? undefined : `a ${type} gets ${JSON.stringify(answer ?? 'no answer')}`;
        await client.pause(1000);
        await this.#awaitRecovery();
      }
    };
    const refusal = await probe('send', toSend(PROBE_TOPIC, 0, UNTRACKED));
    if (refusal) throw new Broken('writable shard refuses writes', refusal);
    if (world.mix.remakes) await this.#administrator.restore();
    if (!world.mix.hasHog) return;
    const transaction = { [Property.isTransactional]: 'true', [Property.producerGroup]: 'probe' };
    const starved =
      (await probe('send', toSend(PROBE_TOPIC, 0, UNTRACKED, transaction))) ??
      (await probe('send', { ...toSend('new', 0, UNTRACKED), createQueues: 1 })) ??
      (await probe('commit', { group: 'new', topic: 'new', queueId: 0, offset: 0 }));
    if (starved) throw new Broken('starved by another user', starved);
  }

  /** Returns what was never consumed. */
  async #awaitConsumption() {
    const world = this.#world;
    const { timeline, history, replicated } = world;
    let [progress, progressAtMs] = [0, timeline.nowMs];
    for (let skipMs = 5000; ; skipMs = Math.min(30_000, 2 * skipMs)) {
      await timeline.sleep(300 + 20 * (world.mix.networkMs + world.mix.flushMs));
      if (replicated.findDropped().length > 0) return undefined;
      const unconsumed = findUnconsumed(
        world,
        world.master?.process?.store.state.topics.get(TOPIC)?.id ?? -1,
      );
      const given = new Set(history.given.map(({ group, logOffset }) => `${group} ${logOffset}`)).size;
      if (given > progress) [progress, progressAtMs] = [given, timeline.nowMs];
      if (!unconsumed || timeline.nowMs - progressAtMs > STUCK_MS) return unconsumed;
      await this.#skip(skipMs);
    }
  }

  async #checkNothingIsLeft() {
    const { timeline, processes, mix } = this.#world;
    for (const client of this.#clients) client.stop();
    await timeline.sleep(2 * mix.networkMs);
    await this.#skip(LAST_SKIP_MS);
    const [open] = processes.flatMap(({ frontEnd }) => frontEnd.openCalls.toArray());
    if (open) throw new Broken('not answered once', `a ${open.type} from ${open.sinceMs} has no answer`);
    for (const client of this.#clients) client.close();
    await timeline.sleep(10 * (mix.networkMs + mix.flushMs));
    for (const { host, scheduler, member } of processes) {
      const held = { ...member.connectionUsage, callBytes: scheduler.heldBytes };
      if (Object.values(held).some((amount) => amount !== 0))
        throw new Broken('closed connection left something', `${host} holds ${JSON.stringify(held)}`);
    }
    const groups = mix.groups.filter((group) => group === 'pull' || group === 'lock');
    const client = new Client(this.#world, 'inspector', 'admin');
    for (const group of groups) {
      const { value: members } = await client.call('members', { group });
      if (members?.length)
        throw new Broken('closed connection left something', `${group} still has ${members.join()}`);
    }
  }

  async #skip(ms: number) {
    await this.#world.timeline.skip(ms);
    await this.#world.timeline.sleep(STALL_RECOVERY_MS);
  }

  #judge(unconsumed: string | undefined) {
    const world = this.#world;
    const { counts, replicated, history } = world;
    checkAlways(world);
    counts.asyncLosses = Number(replicated.findDropped().length > 0);
    if (counts.asyncLosses === 0) checkWithoutLosses(world);
    if (unconsumed && counts.asyncLosses === 0) throw new Broken(this.#blame(), unconsumed);
    const kinds = [...new Set(history.given.map(({ id }) => id))].map((id) => history.sent[id]!.kind);
    counts.timersFired = kinds.filter((kind) => kind === 'timer').length;
    counts.transactionsCommitted = kinds.filter((kind) => kind === 'transaction').length;
    counts.deadLetters = replicated.copies.filter(({ topic }) => topic?.startsWith('%DLQ%')).length;
    counts.trims = Number(world.machines.some(({ disk }) => disk.start > 0));
    counts.steps = world.timeline.steps;
  }

  /** Names the promise by what else happened in the run. */
  #blame() {
    const { limitsReached, topicsRemade } = this.#world.counts;
    if (limitsReached > 0) return 'starved by another user';
    return topicsRemade > 0 ? 'deleted topic touched its successor' : 'never consumed';
  }
}
