import { z } from 'zod';
import { ShardSpec } from './shard-spec.ts';
import { API_VERSION, Metadata } from './common.ts';

export const BrokerShard = z
  .object({
    apiVersion: z.literal(API_VERSION),
    kind: z.literal('BrokerShard'),
    metadata: Metadata,
    spec: ShardSpec.describe('The record. The operator changes it by compare-and-swap.'),
  })
  .describe(
    "The operator's record of one shard's epoch, master and in-sync set. Do not edit it, and keep it as long as the volumes.",
  );
export type BrokerShard = z.infer<typeof BrokerShard>;
