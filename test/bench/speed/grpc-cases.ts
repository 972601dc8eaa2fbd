// The Service deals connections out to all members, and the Java and Python SDKs stay with the one that they reach.
// So most clients get a follower, and that is the figure that is judged.
import { type Broker, startSluice } from './brokers.ts';
import type { Load } from './compare.ts';
import type { Case } from './rocketmq-case.ts';
import { receivingOverGrpc, sendingOverGrpc } from './sdk-loads.ts';

export const GRPC_CASES = [
  overGrpc('gRPC sends, 64 in flight', 1.5, (broker) => sendingOverGrpc(broker, 64)),
  overGrpc('gRPC receive and ack', 2.5, (broker) => receivingOverGrpc(broker)),
];

function overGrpc(name: string, target: number, load: (broker: Broker) => Promise<Load>): Case {
  return {
    name,
    async setUp({ plan, rocket }, held) {
      // RocketMQ's proxy checks no signatures here, so Sluice does not either.
      const sluice = held.use(await startSluice({ ...plan, isSigned: false }));
      const grpcPort = sluice.shard.followers[0]!.ports.messaging!;
      return {
        unit: 'message',
        servers: [
          { ...sluice, grpcPort, label: 'through a follower' },
          rocket,
          { ...sluice, label: 'at the master' },
        ],
        load,
        ratios: [
          { of: 'rate', target },
          { of: 'rate', own: 2 },
        ],
        warmUpShare: 2 / 3,
      };
    },
  };
}
