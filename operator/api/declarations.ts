import { z } from 'zod';
import { parseDurationMs } from '../../runtime/control/duration.ts';
import {
  DEFAULT_MAX_RETRIES,
  type DeclaredGroup,
  type DeclaredTopic,
} from '../../runtime/control/settings.ts';
import { MAX_GROUP_LENGTH, MAX_TOPIC_LENGTH, rocketMqName } from '../../runtime/control/subscribe.ts';
import { API_VERSION, Metadata, nameRule, ObjectName } from './common.ts';
import { type Rule, withRules } from './rules.ts';
import { bytesBetween, durationBetween, parseBytes } from './units.ts';

/** `lists` are the fields of a BrokerCluster that let another namespace have the resource. */
export function clusterRef(
  lists: string,
): z.ZodObject<{ name: z.ZodString; namespace: z.ZodOptional<z.ZodString> }, z.core.$strict> {
  return withRules(
    z.strictObject({
      name: ObjectName.describe('A BrokerCluster.'),
      namespace: ObjectName.optional().describe(
        `Left out, it is this resource's. A cluster in any other must list this one in ${lists}.`,
      ),
    }),
    {
      cel: 'self == oldSelf',
      message: 'clusterRef cannot be changed: delete the resource and create it again',
    },
  ).describe('The cluster that holds it. Fixed once created.');
}

const declarationRef = clusterRef('`tenants` or `allowedNamespaces`');

const deletionPolicy = (data: string): z.ZodDefault<z.ZodEnum<{ Retain: 'Retain'; Delete: 'Delete' }>> =>
  z
    .enum(['Retain', 'Delete'])
    .default('Retain')
    .describe(`With \`Delete\`, deleting this resource while an operator runs deletes ${data}.`);

const OWN_NAME = "Its name in RocketMQ, where that is not the resource's. Fixed once created.";

function fixed(field: string): Rule<unknown> {
  return {
    cel: `has(self.${field}) ? has(oldSelf.${field}) && self.${field} == oldSelf.${field} : !has(oldSelf.${field})`,
    message: `${field} cannot be changed: create another resource`,
  };
}

function named(field: string, maxLength: number): Rule<{ metadata: { name: string }; spec: object }> {
  const rule = nameRule(
    /^[-a-z0-9]+$/,
    maxLength,
    `lower-case letters, digits and "-"; or give spec.${field}`,
  );
  return {
    cel: `has(self.spec.${field}) || (${rule.cel})`,
    message: rule.message,
    holds: (resource) => field in resource.spec || rule.holds!(resource),
  };
}

const TopicSpec = withRules(
  z.strictObject({
    clusterRef: declarationRef,
    topicName: rocketMqName(MAX_TOPIC_LENGTH).optional().describe(OWN_NAME),
    queues: withRules(z.int().min(1).max(1024), {
      cel: 'self >= oldSelf',
      message: 'queues cannot be lowered: a removed queue may hold unread messages',
    })
      .default(8)
      .describe('Message queues on each shard. It can be raised but not lowered.'),
    retention: durationBetween('1s', '876000h')
      .optional()
      .describe(
        "Its messages are deleted after this long, read or not. Left out, the cluster's `storage.retention` applies, which spares those that a group has yet to read.",
      ),
    maxSize: bytesBetween('1Ki', '1Pi')
      .optional()
      .describe(
        "The most that it may hold on each shard. Consumed messages go first, and then the cluster's `storage.whenFull` applies to this topic.",
      ),
    deletionPolicy: deletionPolicy('the topic and its messages'),
  }),
  fixed('topicName'),
);

export const Topic = withRules(
  z.strictObject({
    apiVersion: z.literal(API_VERSION),
    kind: z.literal('Topic'),
    metadata: Metadata,
    spec: TopicSpec.describe('What should exist.'),
  }),
  named('topicName', MAX_TOPIC_LENGTH),
).describe('A topic of a BrokerCluster, on every shard.');
export type Topic = z.infer<typeof Topic>;

const GroupSpec = withRules(
  z.strictObject({
    clusterRef: declarationRef,
    groupName: rocketMqName(MAX_GROUP_LENGTH).optional().describe(OWN_NAME),
    maxRetries: z
      .int()
      .min(0)
      .max(1000)
      .optional()
      .describe(
        "Retries before a message is a dead letter, whatever limit a client names. Left out, it is a remoting consumer's own limit, or 16.",
      ),
    ordered: z
      .boolean()
      .optional()
      .describe(
        'Left out, gRPC consumers and subscriptions get each message group in order. `true` also keeps messages with no message group in the order of their queue, and `false` keeps no order.',
      ),
    deletionPolicy: deletionPolicy("the group's offsets, retries and dead letters"),
  }),
  fixed('groupName'),
);

export const ConsumerGroup = withRules(
  z.strictObject({
    apiVersion: z.literal(API_VERSION),
    kind: z.literal('ConsumerGroup'),
    metadata: Metadata,
    spec: GroupSpec.describe('What should exist.'),
  }),
  named('groupName', MAX_GROUP_LENGTH),
).describe('A consumer group of a BrokerCluster. Consumers also create groups, with the default settings.');
export type ConsumerGroup = z.infer<typeof ConsumerGroup>;

/** A declaration is a resource that declares a topic or a group inside a BrokerCluster. */
export type Declaration = Topic | ConsumerGroup;
export const DECLARATION_KINDS = ['Topic', 'ConsumerGroup'] as const;

export function isDeclaration<R extends { readonly kind: string }>(
  resource: R,
): resource is R & { readonly kind: Declaration['kind'] } {
  return DECLARATION_KINDS.some((kind) => kind === resource.kind);
}

export function declaredName(it: Declaration): string {
  return (it.kind === 'Topic' ? it.spec.topicName : it.spec.groupName) ?? it.metadata.name;
}

export function declaredTopic(topic: Topic): DeclaredTopic {
  const { queues, retention, maxSize } = topic.spec;
  return {
    name: declaredName(topic),
    queues,
    ...(retention !== undefined && { retentionMs: parseDurationMs(retention) }),
    ...(maxSize !== undefined && { maxBytes: parseBytes(maxSize) }),
  };
}

export function declaredGroup(group: ConsumerGroup): DeclaredGroup {
  const { maxRetries, ordered } = group.spec;
  return {
    name: declaredName(group),
    maxRetries: maxRetries ?? DEFAULT_MAX_RETRIES,
    overridesClients: maxRetries !== undefined,
    isOrdered: ordered === true,
    isUnordered: ordered === false,
  };
}

export interface BrokerKey {
  readonly kind: 'BrokerCluster';
  readonly namespace: string;
  readonly name: string;
}

export function clusterKeyOf({
  metadata,
  spec: { clusterRef: ref },
}: {
  readonly metadata: { readonly namespace: string };
  readonly spec: Pick<Declaration['spec'], 'clusterRef'>;
}): BrokerKey {
  return { kind: 'BrokerCluster', namespace: ref.namespace ?? metadata.namespace, name: ref.name };
}
