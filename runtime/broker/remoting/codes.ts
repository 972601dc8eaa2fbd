export const RequestCode = {
  /**
   * This code is Sluice's own. A member that forwards an outside client sends it first, so that routes and ids suit
   * that client.
   */
  fromOutside: 32_700,
  /** So is this one, which carries a command of the CLI's. */
  command: 32_701,
  send: 10,
  pull: 11,
  queryByKey: 12,
  queryOffset: 14,
  commitOffset: 15,
  updateTopic: 17,
  allTopicConfigs: 21,
  brokerConfig: 26,
  runtimeInfo: 28,
  searchOffset: 29,
  maxOffset: 30,
  minOffset: 31,
  oldestTime: 32,
  queryById: 33,
  heartbeat: 34,
  unregister: 35,
  sendBack: 36,
  endTransaction: 37,
  consumerList: 38,
  checkTransaction: 39,
  consumersChanged: 40,
  lock: 41,
  unlock: 42,
  checkClientConfig: 46,
  deleteKeyValue: 102,
  route: 105,
  clusterInfo: 106,
  updateGroup: 200,
  allGroupConfigs: 201,
  topicStats: 202,
  consumerConnections: 203,
  producerConnections: 204,
  topicList: 206,
  deleteGroup: 207,
  consumeStats: 208,
  deleteTopic: 215,
  deleteRoute: 216,
  resetClientOffsets: 220,
  resetOffsets: 222,
  groupsOfTopic: 300,
  systemTopicList: 304,
  consumerRunningInfo: 307,
  sendCompact: 310,
  stats: 315,
  sendBatch: 320,
  sendReply: 324,
  sendReplyCompact: 325,
  pushReply: 326,
  allProducers: 328,
  topicConfig: 351,
  groupConfig: 352,
  litePull: 361,
  setRequestMode: 401,
} as const;

export const ResponseCode = {
  success: 0,
  systemError: 1,
  notSupported: 3,
  flushDiskTimeout: 10,
  slaveNotAvailable: 11,
  flushSlaveTimeout: 12,
  messageIllegal: 13,
  serviceNotAvailable: 14,
  noPermission: 16,
  topicNotExist: 17,
  pullNotFound: 19,
  pullRetryImmediately: 20,
  pullOffsetMoved: 21,
  queryNotFound: 22,
  subscriptionParseFailed: 23,
  groupNotExist: 26,
  invalidParameter: 29,
  consumerNotOnline: 206,
  goAway: 1500,
} as const;

/**
 * Stock clients make these requests for features that this broker lacks. They are listed so that a refusal can name the
 * feature.
 */
export const UNSUPPORTED_FEATURES: Readonly<Record<number, string>> = {
  25: "changing its settings by admin request (edit the BrokerCluster's manifest)",
  100: "the name server's key-value store",
  309: 'making a consumer take one message (use sluice redrive or sluice reset)',
  370: 'recalling a timer message',
  400: 'pop consumption on the remoting protocol',
  513: 'static topics',
  200050: 'pop consumption on the remoting protocol',
  ...Object.fromEntries(
    [50, 51, 52, 53, 54, 3001, 3002, 3003, 3004, 3005, 3006, 3007, 3008, 3009, 3010].map((code) => [
      code,
      'managing users by admin request (edit spec.auth.users)',
    ]),
  ),
};

/** A producer borrows this topic's route for a topic that does not exist yet. */
export const TEMPLATE_TOPIC = { name: 'TBW102', queues: 8 } as const;
