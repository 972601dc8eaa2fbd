import type {
  CommandNamed,
  LookedUp,
  ReadMessage,
  ReadMessages,
  SentMessage,
} from '../../control/message-commands.ts';
import type { Command } from '../../control/messages.ts';
import { readRequestedDeferral } from '../features/deferral.ts';
import { copyProperties, queueOfCopy } from '../features/copies.ts';
import { noTopic } from '../features/topics.ts';
import type { Delivery, Pulled } from '../model/client-calls.ts';
import type { Clock } from '../model/clock.ts';
import { Overload, Refusal } from '../model/failure.ts';
import type { CallType, Operation, Params, Result } from '../model/messages.ts';
import { Property, withProperties } from '../model/properties.ts';
import { toReadMessage } from '../model/read-message.ts';
import { visitRecords } from '../model/record.ts';
import { asBuffer, bundleSends, checkSendSize } from '../model/send-bundle.ts';
import { CREATED_QUEUES, withQueues } from '../model/topic-settings.ts';
import type { InnerClient } from './inner-client.ts';

/** In Base64, the answer has to fit the control channel even with a last message of the largest size. */
const READ_BYTES = 1024 * 1024;
const READ_POLL_MS = 100;
const MAX_WAIT_MS = 5000;
const BUNDLE_BYTES = 128 * 1024;
/** A call that met a limit on load has done nothing, so it is made again. These tries end before the CLI gives up. */
const OVERLOAD = { pauseMs: 250, forMs: 20_000 };
/** Release 0.1 fails a call that it does not know with these words, and with no cause of its own. */
const OLD_MASTERS_ANSWER = 'handle is not a function';
const ID_BYTES = 16;
/** These bits of a system flag say how the body is compressed. */
const COMPRESSION_BITS = 0x701;

export interface CommandParts {
  readonly client: InnerClient;
  readonly clock: Clock;
  readonly user: string;
  /** The calls go to this shard. */
  readonly shard: string;
  readonly shardNames: () => string[];
}

interface Draft {
  readonly queueId: number;
  readonly bodyBase64: string;
  readonly properties: Readonly<Record<string, string>>;
  readonly systemFlag?: number;
}

/** The front end for the CLI's commands about messages. It turns each into calls of one user. */
export class Commands {
  readonly #parts: CommandParts;

  constructor(parts: CommandParts) {
    this.#parts = parts;
  }

  async perform(command: Command): Promise<unknown> {
    switch (command.name) {
      case 'shards':
        return this.#parts.shardNames();
      case 'send': {
        const { topic, queueId, bodiesBase64, properties } = command;
        return this.#send(
          topic,
          bodiesBase64.map((bodyBase64) => ({ queueId, bodyBase64, properties })),
        );
      }
      case 'copy':
        return this.#copy(command);
      case 'read':
        return this.#read(command);
      case 'lookUp':
        return this.#lookUp(command);
      case 'positions':
      case 'outcomes':
      case 'redrive':
      case 'pickDeadLetters':
      case 'redrivePicked':
      case 'topicsOfGroup':
      case 'planReset':
      case 'reset':
      case 'planPurge':
      case 'purge':
        return this.#call(command.name, command);
      case 'scratchTopic':
        return command.exists
          ? this.#call('setTopic', { name: command.topic, settings: withQueues(1) })
          : this.#call('deleteTopic', { name: command.topic });
      default:
        throw new Error(`${command.name} is not for a member of this kind`);
    }
  }

  async #call<Type extends CallType>(type: Type, params: Params<Type>, bytes = 0): Promise<Result<Type>> {
    const { client, clock, user, shard } = this.#parts;
    const operation = { ...params, type } as Operation;
    for (const untilMs = clock.monotonicMs() + OVERLOAD.forMs; ; await this.#pause(OVERLOAD.pauseMs)) {
      const answer = await client.call({ operation, bytes, user, shard });
      if (answer.type === 'result') return answer.value as Result<Type>;
      if (answer.message === OLD_MASTERS_ANSWER)
        throw new Refusal(
          'Unsupported',
          `the master of ${shard} still runs release 0.1, which lacks this command`,
        );
      if (!answer.isOverload || clock.monotonicMs() >= untilMs)
        throw new Refusal(answer.cause, answer.message);
    }
  }

  #pause(durationMs: number): Promise<void> {
    return new Promise((resolve) => this.#parts.clock.after(durationMs, resolve));
  }

  async #copy({ topic, queueId, copies, properties }: CommandNamed<'copy'>): Promise<SentMessage[]> {
    const routes = await this.#call('route', { topic, assumed: withQueues(CREATED_QUEUES) });
    const { writeQueues } = routes.find(({ name }) => name === this.#parts.shard)!.settings;
    const drafts = copies.map((copy) => ({
      ...copy,
      queueId: queueId < 0 ? queueOfCopy(copy, writeQueues) : queueId,
      properties: { ...copyProperties(copy.properties), ...properties },
    }));
    return this.#send(topic, drafts);
  }

  /** Each bundle waits for the one before, so the messages keep their order even if one has to be sent again. */
  async #send(topic: string, drafts: readonly Draft[]): Promise<SentMessage[]> {
    const bornAtMs = this.#parts.clock.wallMs();
    const facts = { flag: 0, bornAtMs, bornHost: new Uint8Array(8), reconsumeTimes: 0 };
    const sends = drafts.map(({ queueId, bodyBase64, systemFlag = 0, ...draft }) => {
      const id = this.#drawMessageId();
      const properties = withProperties('', { ...draft.properties, [Property.uniqueKey]: id });
      const body = Buffer.from(bodyBase64, 'base64');
      const messages = [{ ...facts, systemFlag: systemFlag & COMPRESSION_BITS, properties, body }];
      checkSendSize(messages);
      const isHeld = readRequestedDeferral(properties, bornAtMs) !== undefined;
      return { id, isHeld, queueId, messages, bytes: body.length + properties.length };
    });
    const sent: SentMessage[] = [];
    while (sent.length < sends.length) {
      let end = sent.length;
      for (let bytes = 0; end < sends.length && bytes < BUNDLE_BYTES;) bytes += sends[end++]!.bytes;
      const some = sends.slice(sent.length, end);
      const bundle = bundleSends({ topic, createQueues: CREATED_QUEUES, maxRetries: undefined }, some);
      const { status, refusals, queueIds, queueOffsets } = await this.#call(
        'send',
        bundle,
        bundle.records.length,
      );
      const refusal = refusals?.find(Boolean);
      if (refusal) throw new Refusal(refusal.cause, refusal.message);
      if (status !== 'Acknowledged') throw new Error(`a message may not be stored: ${status}`);
      for (const [at, { id, isHeld }] of some.entries())
        sent.push({ id, queueId: queueIds[at]!, queueOffset: isHeld ? undefined : queueOffsets[at] });
    }
    return sent;
  }

  #drawMessageId(): string {
    const bytes = Buffer.allocUnsafe(ID_BYTES);
    for (let at = 0; at < ID_BYTES; at += 4)
      bytes.writeUInt32BE(Math.floor(this.#parts.clock.random() * 2 ** 32), at);
    return bytes.toString('hex').toUpperCase();
  }

  /** It joins no group and commits nothing, so it neither takes messages from consumers nor keeps any on disk. */
  async #read(command: CommandNamed<'read'>): Promise<ReadMessages> {
    const { clock } = this.#parts;
    const { topic, offsets: from, waitMs } = command;
    const startedMs = clock.monotonicMs();
    for (; ; await this.#pause(READ_POLL_MS)) {
      const ends = command.ends ?? (await this.#call('positions', { topic, at: 'End' }));
      if (!ends) throw noTopic(topic);
      const offsets = ends.map((_, queueId) => from[queueId] ?? 0);
      // An offset past the topic's end is from a deleted topic of the same name, and its pull says where to go on.
      const queueIds = [...offsets.keys()].filter((id) =>
        command.ends ? offsets[id]! < ends[id]! : offsets[id] !== ends[id],
      );
      const messages = await this.#readQueues(command, queueIds, offsets, ends);
      const hasMoved = offsets.some((offset, queueId) => offset !== (from[queueId] ?? 0));
      const waitedMs = clock.monotonicMs() - startedMs;
      if (hasMoved || (queueIds.length === 0 && waitedMs >= Math.min(waitMs, MAX_WAIT_MS)))
        return { messages, offsets };
      // An empty answer would pass for the topic's end.
      if (waitedMs >= OVERLOAD.forMs) throw new Overload('the messages could not be read in time');
    }
  }

  /** Reads a share of each queue, and moves `offsets` past what it has read. */
  async #readQueues(
    { topic, tags }: CommandNamed<'read'>,
    queueIds: readonly number[],
    offsets: number[],
    ends: readonly number[],
  ): Promise<ReadMessage[]> {
    const { clock } = this.#parts;
    const filter = { language: 'Tag', expression: tags } as const;
    const asked = { group: '', topic, holdMs: 0, commitOffset: undefined, filter, filterVersion: 0 };
    const untilMs = clock.monotonicMs() + MAX_WAIT_MS;
    const messages: ReadMessage[] = [];
    let room = READ_BYTES;
    for (const [at, queueId] of queueIds.entries()) {
      const offset = offsets[queueId]!;
      const limits = {
        maxCount: Math.max(1, ends[queueId]! - offset),
        maxBytes: room / (queueIds.length - at),
      };
      // It makes no offer to read, so the answer has the records.
      const pulled = (await this.#call('pull', { ...asked, ...limits, queueId, offset })) as Pulled;
      offsets[queueId] = pulled.nextOffset;
      messages.push(...describeMessages(pulled));
      // A quota may make each pull wait.
      if ((room -= pulled.records.length) <= 0 || clock.monotonicMs() >= untilMs) break;
    }
    return messages;
  }

  async #lookUp(command: CommandNamed<'lookUp'>): Promise<LookedUp> {
    const found = await this.#call('lookUp', command);
    return { messages: describeMessages(found), before: found.before };
  }
}

function describeMessages({ records }: Delivery): ReadMessage[] {
  const messages: ReadMessage[] = [];
  visitRecords(asBuffer(records), 0, (bytes, position) => messages.push(toReadMessage(bytes, position)));
  return messages;
}
