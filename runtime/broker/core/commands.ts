import type { Command, ReadMessage, ReadMessages, SentMessage } from '../../control/messages.ts';
import type { Delivery, Pulled } from '../model/client-calls.ts';
import type { Clock } from '../model/clock.ts';
import { Refusal } from '../model/failure.ts';
import { TRUSTED_USER } from '../model/messages.ts';
import type { CallType, Operation, Params, Result } from '../model/messages.ts';
import { readRequestedDeferral } from '../features/deferral.ts';
import { CREATED_QUEUES, withQueues } from '../model/topic-settings.ts';
import { readMessage } from '../model/message-record.ts';
import { Property, parseProperties, withProperties } from '../model/properties.ts';
import { visitRecords } from '../model/record.ts';
import { bundleOne } from '../model/send-bundle.ts';
import type { InnerClient } from './inner-client.ts';

/** In Base64, the answer has to fit the control channel even with a last message of the largest size. */
const READ_BYTES = 1024 * 1024;
const READ_POLL_MS = 100;
const ID_BYTES = 16;

type Named<Name extends Command['name']> = Extract<Command, { name: Name }>;

/** The front end for `sluice send`, `tail`, `redrive` and `drill`, which come on the control channel. */
export class Commands {
  readonly #client: InnerClient;
  readonly #clock: Clock;

  constructor(client: InnerClient, clock: Clock) {
    this.#clock = clock;
    this.#client = client;
  }

  perform(command: Command): Promise<unknown> {
    switch (command.name) {
      case 'send':
        return this.#send(command);
      case 'positions':
        return this.#positions(command);
      case 'read':
        return this.#read(command);
      case 'redrive':
        return this.call('redrive', command);
      case 'scratchTopic':
        return command.exists
          ? this.call('setTopic', { name: command.topic, settings: withQueues(1) })
          : this.call('deleteTopic', { name: command.topic });
      default:
        return Promise.reject(new Error(`${command.name} is not for a member of this kind`));
    }
  }

  async call<Type extends CallType>(type: Type, params: Params<Type>, bytes = 0): Promise<Result<Type>> {
    const operation = { ...params, type } as Operation;
    const answer = await this.#client.call({ operation, bytes, user: TRUSTED_USER });
    if (answer.type === 'failure') throw new Refusal(answer.cause, answer.message);
    return answer.value as Result<Type>;
  }

  /** The calls are made one after another in the same turn, so the messages keep their order. */
  #send({ topic, queueId, bodiesBase64, properties: given }: Named<'send'>): Promise<SentMessage[]> {
    const facts = {
      flag: 0,
      systemFlag: 0,
      bornAtMs: this.#clock.wallMs(),
      bornHost: new Uint8Array(8),
      reconsumeTimes: 0,
    };
    return Promise.all(
      bodiesBase64.map(async (text) => {
        const id = this.#drawMessageId();
        const properties = withProperties('', { ...given, [Property.uniqueKey]: id });
        const messages = [{ ...facts, properties, body: Buffer.from(text, 'base64') }];
        const isHeld = readRequestedDeferral(properties, this.#clock.wallMs()) !== undefined;
        const request = { topic, queueId, messages, createQueues: CREATED_QUEUES, maxRetries: undefined };
        const stored = await this.call('send', bundleOne(request), text.length);
        if (stored.status !== 'Acknowledged')
          throw new Error(`a message may not be stored: ${stored.status}`);
        return { id, queueId: stored.queueIds[0]!, queueOffset: isHeld ? undefined : stored.queueOffsets[0] };
      }),
    );
  }

  #drawMessageId(): string {
    const bytes = Array.from({ length: ID_BYTES }, () => Math.floor(this.#clock.random() * 256));
    return Buffer.from(bytes).toString('hex').toUpperCase();
  }

  async #positions({ topic, at }: Named<'positions'>): Promise<number[] | null> {
    const ranges = await this.call('queueRanges', { topic }).catch((error: unknown) => {
      if (!(error instanceof Refusal && error.failure.cause === 'NoTopic')) throw error;
    });
    return ranges
      ? Promise.all(ranges.map(({ queueId }) => this.call('position', { topic, queueId, at })))
      : null;
  }

  /** It joins no group and commits nothing, so it neither takes messages from consumers nor keeps any on disk. */
  async #read({ topic, offsets: from, tags, waitMs }: Named<'read'>): Promise<ReadMessages> {
    const [found] = await this.call('topicSettings', { name: topic });
    const offsets = Array.from(
      { length: Math.max(from.length, found!.settings.readQueues) },
      (_, at) => from[at] ?? 0,
    );
    const messages: ReadMessage[] = [];
    const filter = { language: 'Tag', expression: tags } as const;
    const asked = {
      group: '',
      topic,
      maxCount: 1024,
      holdMs: 0,
      commitOffset: undefined,
      filter,
      filterVersion: 0,
    };
    const untilMs = this.#clock.monotonicMs() + waitMs;
    for (;;) {
      let [room, hasMoved] = [READ_BYTES, false];
      for (let queueId = 0; queueId < offsets.length && room > 0; queueId++) {
        const maxBytes = room / (offsets.length - queueId);
        const pull = { ...asked, queueId, offset: offsets[queueId]!, maxBytes };
        // It makes no offer to read, so the answer has the records.
        const pulled = (await this.call('pull', pull)) as Pulled;
        hasMoved ||= pulled.nextOffset !== offsets[queueId];
        offsets[queueId] = pulled.nextOffset;
        room -= pulled.records.length;
        messages.push(...describeMessages(pulled));
      }
      if (hasMoved || this.#clock.monotonicMs() >= untilMs) return { messages, offsets };
      await new Promise<void>((resolve) => this.#clock.after(READ_POLL_MS, resolve));
    }
  }
}

function describeMessages({ records }: Delivery): ReadMessage[] {
  const messages: ReadMessage[] = [];
  visitRecords(records as Buffer, 0, (bytes, position) => {
    const { queueId, queueOffset, storedAtMs, reconsumeTimes, systemFlag, properties, body } = readMessage(
      bytes,
      position,
    );
    messages.push({
      queueId,
      queueOffset,
      storedAtMs,
      reconsumeTimes,
      systemFlag,
      properties: Object.fromEntries(parseProperties(properties.toString())),
      bodyBase64: (body as Buffer).toString('base64'),
    });
  });
  return messages;
}
