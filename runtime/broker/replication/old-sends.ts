// Members of release 0.1 pass on one send at a time, with its messages as objects.
import { toFailure } from '../model/failure.ts';
import type { Failure } from '../model/failure.ts';
import { copyMessage } from '../model/message-record.ts';
import type { Message } from '../model/message-record.ts';
import { result } from '../model/messages.ts';
import type { Answer, Operation } from '../model/messages.ts';
import { recordSize, visitRecords } from '../model/record.ts';
import { asBuffer, bundleOne, joinOutcomes, splitBundle } from '../model/send-bundle.ts';
import type { SendBundle, SendTerms, Stored } from '../model/send-bundle.ts';

export interface OldSend extends SendTerms {
  readonly type: 'send';
  readonly queueId: number;
  readonly messages: readonly Message[];
}

interface OldStored extends Pick<Stored, 'status' | 'logOffsets'> {
  readonly queueId: number;
  readonly queueOffset: number;
}

/** Has an old member make the sends of a bundle, in their order. */
export async function askOldMember(
  bundle: SendBundle,
  ask: (send: OldSend, bytes: number) => Promise<Answer>,
): Promise<Answer> {
  const answers = await Promise.all(
    splitBundle(bundle).map((send) => ask(toOldSend(send), send.records.length)),
  );
  const [first] = answers;
  if (answers.length === 1 && first?.type === 'failure') return first;
  return result(joinOutcomes(bundle, answers.map(fromOldAnswer)));
}

/** Makes a send that an old member has passed on. */
export async function answerOldMember(
  send: OldSend,
  call: (operation: Operation<'send'>) => Promise<Answer>,
): Promise<Answer> {
  let bundle;
  try {
    bundle = bundleOne(send);
  } catch (error) {
    return toFailure(error);
  }
  const answer = await call(bundle);
  if (answer.type === 'failure') return answer;
  const { status, queueIds, queueOffsets, logOffsets } = answer.value as Stored;
  return result({
    status,
    queueId: queueIds[0]!,
    queueOffset: queueOffsets[0]!,
    logOffsets,
  } satisfies OldStored);
}

function toOldSend({ records, queueIds, topic, createQueues, maxRetries, takesChecks }: SendBundle): OldSend {
  const messages: Message[] = [];
  visitRecords(asBuffer(records), 0, (bytes, at) => {
    const record = bytes.subarray(at, at + recordSize(bytes, at));
    const { body, properties, flag, systemFlag, bornAtMs, bornHost, reconsumeTimes } = copyMessage(record);
    messages.push({ body, properties, flag, systemFlag, bornAtMs, bornHost, reconsumeTimes });
  });
  return { type: 'send', topic, createQueues, maxRetries, takesChecks, queueId: queueIds[0]!, messages };
}

function fromOldAnswer(answer: Answer): Stored | Failure {
  if (answer.type === 'failure') return answer;
  const { status, queueId, queueOffset, logOffsets } = answer.value as OldStored;
  return { status, queueIds: [queueId], queueOffsets: [queueOffset], logOffsets };
}
