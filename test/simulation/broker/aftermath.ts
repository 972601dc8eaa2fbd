// The promises that are judged by trying the shard once the faults have ended.
import type { CallType, Params } from '../../../runtime/broker/model/messages.ts';
import { Property } from '../../../runtime/broker/model/properties.ts';
import { PROBE_TOPIC } from './administrator.ts';
import { checkCopies, checkFiles, findUnfreedSpace } from './audit.ts';
import { Broken, type Invariant } from '../broken.ts';
import { Client } from './client.ts';
import { UNTRACKED } from './hog.ts';
import { findUnconsumed } from './invariants.ts';
import { STALL_RECOVERY_MS } from './network.ts';
import { TOPIC } from './mix.ts';
import { toSend } from './producers.ts';
import type { World } from './world.ts';

const RECOVERY_LIMIT_MS = 20_000;
/** Consumers that are given no new message or try for this long are stuck. No timer, retry, lock or check of a run is as long. */
const STUCK_MS = 150_000;
/** It is longer than any call is held, and than a new master keeps the members of its groups. */
const LAST_SKIP_MS = 40_000;
const MAX_TRIES = 20;

export class Aftermath {
  readonly #world: World;

  constructor(world: World) {
    this.#world = world;
  }

  /** Waits until the shard's status says that all is well. */
  async awaitRecovery() {
    const { timeline, operator } = this.#world;
    for (let waitedMs = 0; !this.#isHealthy(); waitedMs += 100) {
      if (waitedMs > RECOVERY_LIMIT_MS) {
        const facts = [
          operator.waitingFor,
          operator.record,
          this.#world.processes.map(({ replica }) => replica.status()),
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
      const isCurrent =
        status?.epoch === operator.record?.epoch &&
        !status?.handover &&
        !(status?.proposal ?? status?.quorumProposal);
      return isCurrent && status?.isInSync && process!.replica.caughtUp;
    });
    return isInSync && master?.process?.publishedStatus?.writable === true;
  }

  /** A client may need a few tries, since an election that the last faults caused may still be to come. */
  async checkService() {
    const world = this.#world;
    const client = new Client(world, 'probe', 'shop');
    const probe = async <Type extends CallType>(type: Type, params: Params<Type>) => {
      for (let tries = 1; ; tries++) {
        const { isOk, answer } = await client.call(type, params);
        if (isOk || tries === 3)
          return isOk ? undefined : `a ${type} gets ${JSON.stringify(answer ?? 'no answer')}`;
        await client.pause(1000);
        await this.awaitRecovery();
      }
    };
    const refusal = await probe('send', toSend(PROBE_TOPIC, 0, UNTRACKED));
    if (refusal) throw new Broken('writable shard refuses writes', refusal);
    if (!world.mix.hasHog) return client.close();
    const transaction = { [Property.isTransactional]: 'true', [Property.producerGroup]: 'probe' };
    const starved =
      (await probe('send', toSend(PROBE_TOPIC, 0, UNTRACKED, transaction))) ??
      (await probe('send', { ...toSend('new', 0, UNTRACKED), createQueues: 1 })) ??
      (await probe('commit', { group: 'new', topic: 'new', queueId: 0, offset: 0 }));
    if (starved) throw new Broken('starved by another user', starved);
    client.close();
  }

  /** Once all is consumed, the topic that filled the volume takes the largest of its sends again. */
  async checkRoomIsBack() {
    const { mix, replicated } = this.#world;
    const client = new Client(this.#world, 'probe', 'shop');
    const { sent } = this.#world.history;
    const [id, bodyBytes] = [sent.length, mix.maxBodyBytes];
    sent.push({
      id,
      kind: 'plain',
      key: undefined,
      bodyBytes,
      notBeforeMs: 0,
      isAcknowledged: false,
      isMeant: false,
    });
    const send = toSend(TOPIC, 0, id, {}, bodyBytes);
    await this.#until('space not freed', async () => {
      // Dead letters wait for an administrator, and undecided transactions for their last check.
      const kept = replicated.lives.live.filter((it) => !it.isInQueue || it.topic?.startsWith('%DLQ%'));
      const keptBytes = kept.reduce((sum, { bytes }) => sum + bytes.length, 0);
      if (keptBytes > (mix.topicMaxBytes ?? mix.sizeBytes) / 2) return undefined;
      const { isOk, answer } = await client.call('send', send);
      return isOk || replicated.findDropped().length > 0
        ? undefined
        : `a send gets ${JSON.stringify(answer)}`;
    });
    client.close();
  }

  async checkVolumes() {
    const world = this.#world;
    for (const process of world.processes) await checkCopies(world, process);
    await this.#until('space not freed', async () => findUnfreedSpace(world));
    checkFiles(world);
  }

  /** Returns what was never consumed. */
  async awaitConsumption() {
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
      const given = new Set(history.given.map((it) => `${it.group} ${it.logOffset} ${it.attempt}`)).size;
      if (given > progress) [progress, progressAtMs] = [given, timeline.nowMs];
      if (!unconsumed || timeline.nowMs - progressAtMs > STUCK_MS) return unconsumed;
      await this.#skip(skipMs);
    }
  }

  async checkNothingIsLeft(clients: readonly Client[]) {
    const { timeline, processes, mix } = this.#world;
    for (const client of clients) client.stop();
    await timeline.sleep(2 * mix.networkMs);
    await this.#skip(LAST_SKIP_MS);
    const [open] = processes.flatMap(({ frontEnd }) => frontEnd.openCalls.toArray());
    if (open) throw new Broken('not answered once', `a ${open.type} from ${open.sinceMs} has no answer`);
    for (const client of clients) client.close();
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

  /** Lets time pass until `findFault` finds none. */
  async #until(invariant: Invariant, findFault: () => Promise<string | undefined>) {
    for (let tries = 1, fault; (fault = await findFault()); tries++) {
      if (tries === MAX_TRIES) throw new Broken(invariant, fault);
      await this.#skip(5000);
      await this.#world.timeline.sleep(1000);
    }
  }

  async #skip(ms: number) {
    await this.#world.timeline.skip(ms);
    await this.#world.timeline.sleep(STALL_RECOVERY_MS);
  }
}
