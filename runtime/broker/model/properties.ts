/** A message's properties are one text, in which each is a name, 0x01, a value and 0x02. The names are RocketMQ's. */
export const Property = {
  tag: 'TAGS',
  keys: 'KEYS',
  uniqueKey: 'UNIQ_KEY',
  messageGroup: '__SHARDINGKEY',
  traceContext: 'TRACE_CONTEXT',
  delayLevel: 'DELAY',
  deliverAtMs: 'TIMER_DELIVER_MS',
  delayMs: 'TIMER_DELAY_MS',
  delaySeconds: 'TIMER_DELAY_SEC',
  timerDueMs: 'TIMER_OUT_MS',
  timerStoredMs: 'TIMER_ENQUEUE_MS',
  timerReleasedMs: 'TIMER_DEQUEUE_MS',
  transactionId: '__transactionId__',
  transactionChecks: 'TRANSACTION_CHECK_TIMES',
  isTransactional: 'TRAN_MSG',
  producerGroup: 'PGROUP',
  firstCheckSeconds: 'CHECK_IMMUNITY_TIME_IN_SECONDS',
  /** This property is Sluice's own. A prepared message has it until it is committed. */
  user: 'SLUICE_USER',
  /** So is this one. A gRPC consumer gets it with a body that could not be decompressed. */
  stillCompressed: 'SLUICE_STILL_COMPRESSED',
  realTopic: 'REAL_TOPIC',
  realQueueId: 'REAL_QID',
  retryTopic: 'RETRY_TOPIC',
  originId: 'ORIGIN_MESSAGE_ID',
} as const;

/**
 * These are the properties that the broker uses, and the bookkeeping of RocketMQ's clients and brokers. RocketMQ also reserves names that
 * applications have a use for, such as TTL and CORRELATION_ID. Nothing acts on those here, so they are users' own.
 */
export const SYSTEM_PROPERTIES = new Set<string>([
  ...Object.values(Property),
  ...`1ST_POP_TIME CONSUME_START_TIME CORRECTION_FLAG DLQ_ORIGIN_MESSAGE_ID DLQ_ORIGIN_TOPIC DUP_INFO EXTEND_UNIQ_INFO
    INNER_MULTI_QUEUE_OFFSET MAX_OFFSET MAX_RECONSUME_TIMES MIN_OFFSET MQ2_FLAG MSG_REGION POP_CK POP_CK_OFFSET
    RECONSUME_TIME TIMER_DELAY_LEVEL TIMER_DEL_UNIQKEY TIMER_ROLL_TIMES TRACE_ON TRANSFER_FLAG
    TRAN_PREPARED_QUEUE_OFFSET WAIT _SYS_MSG_PRIORITY_ __BORNHOST __CRC32# __LITE_TOPIC`.split(/\s+/),
]);

/**
 * Clients read the properties' length as a signed 16-bit number. 512 bytes are kept for what a retry and a delivery
 * add.
 */
export const MAX_PROPERTIES_BYTES = 32_767 - 512;

export function isOverLimit(properties: string): boolean {
  return properties.length * 3 > MAX_PROPERTIES_BYTES && Buffer.byteLength(properties) > MAX_PROPERTIES_BYTES;
}

export function findProperty(properties: string, name: string): string | undefined {
  const key = `${name}\u0001`;
  let start = properties.indexOf(key);
  while (start > 0 && properties[start - 1] !== '\u0002') start = properties.indexOf(key, start + 1);
  if (start < 0) return undefined;
  const end = properties.indexOf('\u0002', start);
  return properties.slice(start + key.length, end < 0 ? undefined : end);
}

export function parseProperties(properties: string): Map<string, string> {
  const parsed = new Map<string, string>();
  for (const pair of properties.split('\u0002')) {
    const nameEnd = pair.indexOf('\u0001');
    if (nameEnd >= 0) parsed.set(pair.slice(0, nameEnd), pair.slice(nameEnd + 1));
  }
  return parsed;
}

/** Sets properties, and removes those that are given as undefined. */
export function withProperties(
  properties: string,
  changes: Readonly<Record<string, string | undefined>>,
): string {
  return joinProperties(new Map([...parseProperties(properties), ...Object.entries(changes)]));
}

/** Adds properties that only inform a consumer, and leaves them out if there is no room for them. */
export function withOptionalProperties(
  properties: string,
  additions: Readonly<Record<string, string | undefined>>,
): string {
  const changed = withProperties(properties, additions);
  return isOverLimit(changed) ? properties : changed;
}

export function joinProperties(entries: Iterable<readonly [string, string | undefined]>): string {
  let text = '';
  for (const [name, value] of entries) if (value !== undefined) text += `${name}\u0001${value}\u0002`;
  return text;
}
