import { BOTH_HEADERS, type Headers } from '../load-frames.ts';
import { sending, sendingToConsumers } from './broker-loads.ts';
import type { BrokerPlan } from './brokers.ts';
import { whole } from './figures.ts';
import { sendingFromJava } from './java-load.ts';
import type { Case } from './rocketmq-case.ts';

type Flush = BrokerPlan['flush'];

const IN_FLIGHT = [64, 1024] as const;
const RATE_TARGETS = { Sync: { 64: 3, 1024: 4 }, Async: { 64: 2.5, 1024: 3 } };
const ONE_IN_FLIGHT_TARGETS = { Sync: 1.4, Async: 1 };
const unit = 'send';

export function sendCases(flush: Flush): Case[] {
  return [
    ...IN_FLIGHT.flatMap((inFlight) => [
      ...BOTH_HEADERS.map((headers) => atFullRate(flush, inFlight, headers)),
      atEqualRate(flush, inFlight),
    ]),
    {
      name: `One in flight, flush ${flush}`,
      setUp: () => ({
        unit,
        load: (broker) => sending(broker, { inFlight: 1 }),
        ratios: [{ of: 'p50', target: ONE_IN_FLIGHT_TARGETS[flush] }],
      }),
    },
    ...BOTH_HEADERS.map((headers) => fromJava(flush, headers)),
    ...(flush === 'Async' ? BOTH_HEADERS.map(withConsumers) : []),
  ];
}

function atFullRate(flush: Flush, inFlight: (typeof IN_FLIGHT)[number], headers: Headers): Case {
  return {
    name: `${whole(inFlight)} in flight, flush ${flush}, ${headers} headers`,
    setUp: () => ({
      unit,
      load: (broker) => sending(broker, { inFlight, headers }),
      ratios: [{ of: 'rate', target: RATE_TARGETS[flush][inFlight] }],
    }),
  };
}

function atEqualRate(flush: Flush, inFlight: (typeof IN_FLIGHT)[number]): Case {
  const full = atFullRate(flush, inFlight, 'binary').name;
  return {
    name: `${whole(inFlight)} in flight, flush ${flush}, at half RocketMQ's rate`,
    setUp({ peerRates }) {
      if (!peerRates.has(full)) throw new Error(`this needs the rate of the case "${full}"`);
      return {
        unit,
        load: (broker) => sending(broker, { inFlight, perSecond: peerRates.get(full)! / 2 }),
        ratios: [{ of: 'p99', target: 2 }],
      };
    },
  };
}

function fromJava(flush: Flush, headers: Headers): Case {
  return {
    name: `64 Java threads, flush ${flush}, ${headers} headers`,
    setUp: ({ producer }) => ({
      unit,
      load: (broker) => sendingFromJava(broker, producer, { threads: 64, headers }),
      ratios: [{ of: 'CPU', target: 3 }],
      // The producer lives on, so it is warm by the time that the flushing brokers have their turn.
      warmUpShare: flush === 'Async' ? 1 / 5 : 0,
    }),
  };
}

function withConsumers(headers: Headers): Case {
  return {
    name: `Sends with live consumers, ${headers} headers`,
    setUp: () => ({
      unit: 'message',
      load: (broker) => sendingToConsumers(broker, 1, 256, headers),
      ratios: [{ of: 'rate', target: 2.5 }, { of: 'p99' }, { of: 'stall' }],
      warmUpShare: 1 / 5,
    }),
  };
}
