/** A row is a topic, a group, a subscription or a user, with its figures. A figure that is not known is left out. */
export interface Row<Field extends string = string> {
  /** These are the values of its labels. */
  readonly names: readonly string[];
  /** It is empty for what no tenant owns. */
  readonly tenant: string;
  /** What no tenant owns competes for labels as its creator's. */
  readonly creator?: string | undefined;
  readonly values: Partial<Record<Field, number>>;
}

export type TopicField = 'publishedMessages' | 'publishedBytes' | 'storedMessages' | 'storedBytes';
export type GroupField = 'consumers' | 'deadLetters' | 'lag';
export type SubscriptionField = 'delivered' | 'lag' | 'ageSeconds';
export type UserField =
  'publishedBytes' | 'consumedBytes' | 'publishDelayMs' | 'consumeDelayMs' | 'refusedSends';

/** What was published and delivered is counted since the census before. */
export interface Census {
  readonly topics: readonly Row<TopicField>[];
  readonly groups: readonly Row<GroupField>[];
  readonly subscriptions: readonly Row<SubscriptionField>[];
  /** These are each user's totals since the process began. */
  readonly traffic: ReadonlyMap<string, Record<UserField, number>>;
}
