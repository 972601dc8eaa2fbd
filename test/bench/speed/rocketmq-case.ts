import type { Broker, BrokerPlan, Sluice } from './brokers.ts';
import type { Comparison } from './compare.ts';
import type { JavaClient } from './java-load.ts';

/** What the cases of one flush setting share. */
export interface Stage {
  readonly plan: BrokerPlan;
  readonly sluice: Sluice;
  /** It never sorts its files. */
  readonly unsorted: Sluice;
  readonly rocket: Broker;
  readonly producer: JavaClient;
  /** RocketMQ's rates in the cases that have run, by their names. */
  readonly peerRates: Map<string, number>;
  readonly dropCache: (broker: Broker) => Promise<void>;
}

/** The servers are the stage's two, unless others are given. */
type SetUp = Omit<Comparison<Broker>, 'name' | 'servers'> & { readonly servers?: readonly Broker[] };

export interface Case {
  readonly name: string;
  /** What it puts in `held` lasts until the case is over. */
  readonly setUp: (stage: Stage, held: AsyncDisposableStack) => SetUp | Promise<SetUp>;
}
