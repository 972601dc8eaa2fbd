// The promises, judged on what clients saw. Where a message was stored is looked up in the replicated log.
import { readMessage } from '../../../runtime/broker/model/message-record.ts';
import type { Settled } from '../../../runtime/broker/model/client-calls.ts';
import { deadLetterTopic, retryTopic } from '../../../runtime/broker/model/names.ts';
import { START_OF_TIME_MS } from '../node/node-process.ts';
import { Broken } from '../broken.ts';
import type { Call, Given, History } from './history.ts';
import { TOPIC } from './mix.ts';
import { LOCK_TRUST_MS } from './pull-consumers.ts';
import { type Copy, toCopy } from './replicated-log.ts';
import { checkLossesAreCounted, wasLetGo } from './retention.ts';
import { isPoisonous } from './subscriber.ts';
import type { World } from './world.ts';

/** Timers and leases keep to true time within this much while clocks jump. Otherwise only rounding is allowed for. */
const CLOCK_TOLERANCE_MS = 2000;

/** These hold in Async mode even if a failover has dropped the end of a log. */
export function checkAlways(world: World) {
  checkStored(world);
  checkNotEarly(world);
}

/** These hold in Sync mode, and in Async mode as long as no failover has dropped anything. */
export function checkWithoutLosses(world: World) {
  checkDeliveriesAreStored(world);
  checkOffsets(world.history);
  checkLocks(world.history);
  checkLeases(world);
  checkDeadLetters(world);
  checkOrder(world);
  checkLateCopies(world);
  checkLossesAreCounted(world);
}

/** Returns the first thing that a group has yet to consume. */
export function findUnconsumed(world: World, topicId: number | undefined) {
  const { history, replicated, mix } = world;
  const letGo = new Set(replicated.copies.filter((it) => wasLetGo(world, it) || isBehindLoss(world, it)));
  const kept = new Set(replicated.copies.filter((it) => it.topicId === topicId).map(({ id }) => id));
  for (const group of mix.groups) {
    const ofGroup = (list: readonly Given[]) => list.filter((given) => given.group === group);
    const dead = replicated.copies.filter(({ topic }) => topic === deadLetterTopic(group));
    const done = new Set([...ofGroup(history.finished), ...dead, ...letGo].map(({ id }) => id));
    const missed = history.sent.find(
      ({ id, isAcknowledged, isMeant }) => isAcknowledged && isMeant && kept.has(id) && !done.has(id),
    );
    if (missed) return `the group ${group} has not consumed ${JSON.stringify(missed)}`;
    // A retry topic is deleted with its group.
    if (mix.remakes) continue;
    const given = new Set(ofGroup(history.given).map(({ logOffset }) => logOffset));
    const retry = replicated.copies.find(
      (it) => it.topic === retryTopic(group) && it.isInQueue && !given.has(it.logOffset) && !letGo.has(it),
    );
    if (retry) return `the group ${group} was not given ${JSON.stringify(retry)}`;
  }
  return undefined;
}

/** A message that no member has stops its queue, and no other. */
function isBehindLoss({ lostCopies }: World, { topicId, queueId, queueOffset, isInQueue }: Copy) {
  return lostCopies.some(
    (lost) =>
      isInQueue && lost.topicId === topicId && lost.queueId === queueId && lost.queueOffset <= queueOffset,
  );
}

function checkStored({ history, replicated }: World) {
  const dropped = replicated.findDropped().flatMap((record) => toCopy(record) ?? []);
  const known = new Set([...replicated.copies, ...dropped].map(({ id }) => id));
  const lost = history.sent.find(({ id, isAcknowledged }) => isAcknowledged && !known.has(id));
  if (lost) throw new Broken('lost', `message ${lost.id} was acknowledged, and is not in the log`);
}

function toleranceOf({ counts }: World) {
  return counts.clockJump > 0 ? CLOCK_TOLERANCE_MS : 2;
}

function checkNotEarly(world: World) {
  for (const given of world.history.given) {
    const { kind, notBeforeMs } = world.history.sent[given.id]!;
    const earlyByMs = notBeforeMs - given.call.doneMs;
    if (kind === 'transaction' && earlyByMs > 0) throw new Broken('uncommitted delivery', describe(given));
    if (earlyByMs > toleranceOf(world))
      throw new Broken('early timer', `${describe(given)}, ${earlyByMs} ms early`);
  }
}

function checkDeliveriesAreStored({ history, replicated }: World) {
  const byOffset = new Map(replicated.copies.map((copy) => [copy.logOffset, copy]));
  const deferred = Map.groupBy(
    replicated.copies.filter((it) => !it.isInQueue),
    ({ id }) => id,
  );
  for (const given of history.given) {
    const copy = byOffset.get(given.logOffset);
    if (copy?.id !== given.id || !copy.isInQueue)
      throw new Broken('unacknowledged delivery', describe(given));
    if (!copy.isPlain && !deferred.get(given.id)?.some(({ topicId }) => topicId === given.topicId))
      throw new Broken(
        'deleted topic touched its successor',
        `${describe(given)}, which was sent to another topic`,
      );
  }
}

/** An offset may be lower than an acknowledged commit only if a commit of that value can have come after it. */
function checkOffsets(history: History) {
  const commits = history.callsOf('commit');
  const pulls = history.callsOf('pull');
  for (const read of history.callsOf('committed')) {
    if (read.answer?.type !== 'result') continue;
    const value = read.answer.value as number;
    const isOfQueue = ({ operation: { group, topic, queueId } }: Call<'commit' | 'pull'>) =>
      group === read.operation.group && topic === read.operation.topic && queueId === read.operation.queueId;
    const higher = commits.findLast(
      (it) => it.doneMs <= read.startMs && it.operation.offset > value && isOfQueue(it),
    );
    if (!higher) continue;
    const isExplained = [
      ...commits.filter(({ operation }) => operation.offset <= value),
      ...pulls.filter(({ operation }) => (operation.commitOffset ?? Infinity) <= value),
    ].some((it) => isOfQueue(it) && it.doneMs > higher.startMs && it.startMs < read.doneMs);
    if (!isExplained)
      throw new Broken(
        'offset went back',
        `${describeCall(read)} got ${value} after ${describeCall(higher)}`,
      );
  }
}

/** A client trusts its lock until it is too old, or until an unlock of its own may have come after it. */
function checkLocks(history: History) {
  const unlocks = history.callsOf('unlock');
  const queueOf = ({ operation }: Call<'lock' | 'unlock'>) => operation.queues[0]!.queueId;
  const holdings = history
    .callsOf('lock')
    .filter(({ answer }) => answer?.type === 'result' && (answer.value as unknown[]).length > 0)
    .map((lock) => {
      const unlock = unlocks.find(
        (it) => it.client === lock.client && queueOf(it) === queueOf(lock) && it.doneMs > lock.startMs,
      );
      return { lock, untilMs: Math.min(lock.startMs + LOCK_TRUST_MS, unlock?.startMs ?? Infinity) };
    });
  for (const [{ lock: one, untilMs }, { lock: other, untilMs: otherUntilMs }] of pairsOf(holdings)) {
    const overlaps = Math.max(one.doneMs, other.doneMs) < Math.min(untilMs, otherUntilMs);
    if (overlaps && one.client !== other.client && queueOf(one) === queueOf(other))
      throw new Broken('two lock holders', `${describeCall(one)} and ${describeCall(other)}`);
  }
}

function checkLeases(world: World) {
  const deletions = world.history.callsOf('deleteGroup');
  const popped = world.history.given.filter(({ attempt }) => attempt > 0);
  for (const deliveries of Map.groupBy(popped, ({ group, logOffset }) => `${group} ${logOffset}`).values()) {
    for (const [one, other] of pairsOf(deliveries)) {
      const [fromMs, toMs] = [Math.min(one.call.startMs, other.call.startMs), other.call.doneMs];
      // A group that is made again starts from the beginning.
      if (deletions.some(({ startMs, doneMs }) => startMs < toMs && doneMs > fromMs)) continue;
      if (acknowledgedAtMs(one) <= other.call.startMs)
        throw new Broken('delivery after ack', `${describe(other)} after the ack of ${describe(one)}`);
      if (one.attempt === other.attempt && !deliveries.some(wasGivenBack))
        throw new Broken('attempt repeated', `${describe(one)} and ${describe(other)}`);
      if (toMs + toleranceOf(world) < Math.min(leaseEndMs(one), leaseEndMs(other)))
        throw new Broken('two lease holders', `${describe(one)} and ${describe(other)}`);
    }
  }
}

function wasGivenBack({ settlements }: Given) {
  return settlements.some(({ call }) => call.operation.outcome === 'Undelivered');
}

function acknowledgedAtMs({ settlements }: Given) {
  const ack = settlements.find(({ call: { operation, answer }, index }) => {
    const isTaken =
      answer?.type === 'result' && !(answer.value as Settled | undefined)?.stale.includes(index);
    return isTaken && operation.outcome === 'Ack';
  });
  return ack?.call.doneMs ?? Infinity;
}

/** A lease lasts at least until this time. */
function leaseEndMs({ call, settlements }: Given) {
  const changed = settlements.find(({ call: { operation } }) => operation.outcome !== 'Ack');
  return Math.min(
    call.startMs + (call as Call<'pop'>).operation.invisibleMs,
    changed?.call.startMs ?? Infinity,
  );
}

/** A popped message is a dead letter only if a consumer asked for that, or consumers were given all its tries. */
function checkDeadLetters({ history, replicated, mix }: World) {
  for (const group of mix.groups.filter((it) => it === 'pop' || it === 'subscribe')) {
    for (const { id } of replicated.copies.filter(({ topic }) => topic === deadLetterTopic(group))) {
      const tries = history.given.filter((given) => given.group === group && given.id === id);
      const outcomes = new Set(
        tries.flatMap(({ settlements }) => settlements.map(({ call }) => call.operation.outcome)),
      );
      if (tries.length <= mix.maxRetries && !outcomes.has('DeadLetter'))
        throw new Broken(
          'try spent unseen',
          `message ${id} is a dead letter after ${tries.length} deliveries`,
        );
      if (group === 'subscribe' && !isPoisonous(id) && outcomes.has('Fail'))
        throw new Broken('bystander dead-lettered', `message ${id} is sound`);
    }
  }
}

function checkOrder({ history, replicated }: World) {
  const firstTopics = new Map(replicated.copies.toReversed().map(({ id, topicId }) => [id, topicId]));
  const ordered = history.given.filter(
    ({ id, topicId }) => history.sent[id]!.key && firstTopics.get(id) === topicId,
  );
  const byKey = Map.groupBy(
    ordered,
    ({ group, topicId, id }) => `${group} ${topicId} ${history.sent[id]!.key}`,
  );
  for (const deliveries of byKey.values()) {
    const firsts: number[] = [...new Set(deliveries.map(({ id }) => id))];
    const at = firsts.findIndex((id, index) => id < firsts[index - 1]!);
    if (at > 0)
      throw new Broken(
        'out of order',
        `${deliveries[0]!.group} got message ${firsts[at]} after ${firsts[at - 1]}`,
      );
  }
}

/** A send that was repeated is not stored behind later messages of its message group. */
function checkLateCopies(world: World) {
  const newest = new Map<string, number>();
  for (const copy of world.replicated.copies) {
    const { id, topic, logOffset } = copy;
    const key = topic === TOPIC && world.history.sent[id]?.key;
    if (!key) continue;
    const newestId = newest.get(key) ?? 0;
    if (id >= newestId) newest.set(key, id);
    else if (!mayBeLate(world, copy))
      throw new Broken('late copy', `message ${id} is at log offset ${logOffset}, behind ${newestId}`);
  }
}

/** These are the exceptions that docs/guarantees.md lists, in which no member can know that a copy is late. */
function mayBeLate(world: World, { id, storedAtMs }: Copy) {
  const { history, counts, mix } = world;
  const mayHaveMissedElection = counts.partition + counts.isolation > 0 && counts.elections > 0;
  const slackMs = mix.networkMs + toleranceOf(world);
  return history.callsOf('send').some(({ operation, wasDelayed, deadlineMs, answer }) => {
    if (readMessage(operation.records as Buffer, 0).flag !== id) return false;
    const isInTime = storedAtMs - START_OF_TIME_MS <= deadlineMs + slackMs;
    return wasDelayed || (isInTime && (answer === undefined || mayHaveMissedElection));
  });
}

function* pairsOf<Item>(items: readonly Item[]) {
  for (const [at, later] of items.entries())
    for (const earlier of items.slice(0, at)) yield [earlier, later] as const;
}

function describeCall({ client, operation, startMs }: Call) {
  return `${client}'s ${operation.type} at ${startMs.toFixed(2)}`;
}

function describe({ id, attempt, call }: Given) {
  return `message ${id} (attempt ${attempt}) in ${describeCall(call as Call)}`;
}
