/** This topic keeps the messages of transactions whose producers never said how they ended. */
export const ABANDONED_TOPIC = 'TRANS_CHECK_MAX_TIME_TOPIC';

/** This group's offset in a dead-letter queue says how far that queue has been redriven. */
export const REDRIVE_GROUP = 'SLUICE_REDRIVE';
/** mqadmin reads messages as a consumer of this group. */
const TOOLS_GROUP = 'TOOLS_CONSUMER';

/** RocketMQ keeps these topics for itself, and its tools give them special meanings. */
export const RESERVED_TOPIC =
  /^(TBW102|SCHEDULE_TOPIC_XXXX|SELF_TEST_TOPIC|OFFSET_MOVED_EVENT|(RMQ_SYS|rmq_sys)_.*)$/;

export function isBrokersOwn(topic: string): boolean {
  return topic === ABANDONED_TOPIC || RESERVED_TOPIC.test(topic);
}

/** No application consumes as an internal group, so such a group is never reported as behind. */
export function isInternalGroup(group: string): boolean {
  return group === REDRIVE_GROUP || group === TOOLS_GROUP;
}
