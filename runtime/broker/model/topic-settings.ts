import type { TopicSettings } from './shard-state.ts';

/** RocketMQ's producers give this many queues to a topic that they create. */
export const CREATED_QUEUES = 4;

export function withQueues(queues: number): TopicSettings {
  return { readQueues: queues, writeQueues: queues, isReadable: true, isWritable: true };
}
