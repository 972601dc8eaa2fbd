import { REDRIVE_GROUP, RESERVED_TOPIC } from '../../control/reserved-names.ts';
import { Refusal } from './failure.ts';

export {
  ABANDONED_TOPIC,
  isBrokersOwn,
  isInternalGroup,
  REDRIVE_GROUP,
} from '../../control/reserved-names.ts';

const RETRY_PREFIX = '%RETRY%';
const DEAD_LETTER_PREFIX = '%DLQ%';
/** A message carries its topic behind a signed one-byte length. */
export const MAX_TOPIC_LENGTH = 127;
const MAX_GROUP_LENGTH = MAX_TOPIC_LENGTH - RETRY_PREFIX.length;
const NAME = /^[\w%|-]+$/;

/** Clients send their message traces to this topic. */
export const TRACE_TOPIC = 'RMQ_SYS_TRACE_TOPIC';

export function retryTopic(group: string): string {
  return RETRY_PREFIX + group;
}

export function deadLetterTopic(group: string): string {
  return DEAD_LETTER_PREFIX + group;
}

/** Returns the group that a retry or dead-letter topic belongs to. */
export function groupOfTopic(topic: string): string | undefined {
  if (topic.startsWith(RETRY_PREFIX)) return topic.slice(RETRY_PREFIX.length);
  return topic.startsWith(DEAD_LETTER_PREFIX) ? topic.slice(DEAD_LETTER_PREFIX.length) : undefined;
}

export function checkTopicName(name: string): void {
  if (name !== TRACE_TOPIC && RESERVED_TOPIC.test(name))
    throw new Refusal('Forbidden', `the topic name ${quote(name)} is reserved`);
  checkName('topic', name, MAX_TOPIC_LENGTH);
}

export function checkGroupIsOpen(name: string): void {
  if (name === REDRIVE_GROUP) throw new Refusal('Forbidden', `the group name ${quote(name)} is reserved`);
}

export function checkGroupName(name: string): void {
  checkGroupIsOpen(name);
  checkName('consumer group', name, MAX_GROUP_LENGTH);
}

export function checkProducerGroupName(name: string): void {
  checkName('producer group', name, 255);
}

/** Makes a client's text short and safe to put in a remark or a log. */
export function quote(text: string): string {
  return JSON.stringify(text.slice(0, 2 * MAX_TOPIC_LENGTH));
}

/** Tells whether a topic or group could have this name. */
export function isName(name: string, maxLength: number = MAX_TOPIC_LENGTH): boolean {
  return name.length <= maxLength && NAME.test(name);
}

function checkName(what: string, name: string, maxLength: number): void {
  if (isName(name, maxLength)) return;
  throw new Refusal(
    'Invalid',
    `the ${what} name ${quote(name)} must be 1 to ${maxLength} letters, digits or any of % - _ |`,
  );
}
