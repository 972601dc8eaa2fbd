import { describeDeadLetter } from '../../control/dead-letters.ts';
import type { DeadLetterPick, PickedDeadLetter } from '../../control/message-commands.ts';
import { Property } from '../model/properties.ts';
import { toHeaders } from '../model/read-message.ts';

/** A producer chooses these texts, and an answer has a thousand of each. */
const MAX_SHOWN_LENGTH = 256;

/** Makes a function that describes a dead letter if it is picked. */
export function pickerOf(pick: DeadLetterPick): (record: Buffer) => PickedDeadLetter | undefined {
  const { errorPart = '', fromMs = -Infinity, toMs = Infinity } = pick;
  const [isId, isKey, isTag, isReason] = [
    anyOf(pick.ids),
    anyOf(pick.keys),
    anyOf(pick.tags),
    anyOf(pick.reasons),
  ];
  return (record) => {
    const headers = toHeaders(record);
    const { properties, queueOffset, storedAtMs } = headers;
    const names = [Property.uniqueKey, Property.keys, Property.tag, Property.retryTopic];
    const [id, keys, tag] = names.map((name) => properties[name]);
    if (storedAtMs < fromMs || storedAtMs > toMs || !isId(id) || !isTag(tag)) return undefined;
    if (!(keys ?? '').split(' ').some(isKey)) return undefined;
    const deadLetter = describeDeadLetter(headers);
    if (!isReason(deadLetter.reason) || !(deadLetter.error ?? '').includes(errorPart)) return undefined;
    const shown = names.map((name) => properties[name]?.slice(0, MAX_SHOWN_LENGTH));
    return { queueOffset, id: shown[0], keys: shown[1], tag: shown[2], topic: shown[3], deadLetter };
  };
}

function anyOf(wanted: readonly string[] | undefined): (value: string | undefined) => boolean {
  const set = new Set<string | undefined>(wanted);
  return (value) => !wanted || set.has(value);
}
