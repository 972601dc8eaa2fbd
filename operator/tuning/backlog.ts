// Decides how many pods one subscribed method needs, from its group's lag and from what its pods get done.
import type { Lag } from '../../runtime/control/census.ts';
import { count, duration, perSecond } from './figures.ts';
import { TARGET_UTILIZATION } from './pressure.ts';

/** Lag is judged over this much time, so that a burst is not taken for the rate at which messages will keep coming. */
export const TREND_MS = 8000;
/** The pods are meant to work off a backlog in this time. */
const CATCH_UP_SECONDS = 60;
/** A group is behind once its waiting messages would take this long, which a new pod needs to start. */
const BEHIND_SECONDS = 5;
/** Nothing proves that throughput grows with the pods, so each step is tried before the next. */
const MAX_GROWTH = 4;
/** A step is judged only if it was this large, since noise would hide the effect of a smaller one. */
const JUDGED_GROWTH = 1.5;
/** A step has helped if it gave this share of the throughput that its pods should have added. */
const USEFUL_GAIN = 0.5;
/** A dependency may recover, so more pods are tried again after this long. */
const TRIAL_LASTS_MS = 600_000;

export interface LagSample extends Required<Lag> {
  readonly atMs: number;
  /** This names the shards that were added up. Samples of different shards cannot be compared. */
  readonly shards: string;
}

/** This is what the pods have done for one subscription lately. */
export interface Consumption {
  readonly pods: number;
  readonly handledRate: number;
  readonly failedRate: number;
  /** In this share of their time, the pods had all the messages that they could take. */
  readonly fedShare: number;
  /** The method keeps this many pods fully busy. */
  readonly busyPods: number;
  readonly isHeldByDependency: boolean;
  /** The tuner is still giving each pod more handlers or workers. */
  readonly isGrowing: boolean;
}

/** A trial is the throughput that so many pods reached. `ceiling` is set once more pods have failed to add to it. */
export interface Trial {
  readonly atMs: number;
  readonly pods: number;
  readonly rate: number;
  readonly ceiling?: number;
}

export interface BacklogDecision {
  readonly pods: number;
  /** This share of the method's present load is expected to go on, and counts like the load of calls. */
  readonly lastingShare?: number;
  /** Only a subscription that is behind has a cause. */
  readonly cause?: 'Pods' | 'Failing' | 'Dependency' | 'Stopped' | 'Order' | 'Growing' | 'NoGain';
  /** This is the rest of a sentence that begins with the method. */
  readonly why?: string;
  readonly trial?: Trial | undefined;
}

export function subscriptionKeyOf({ group, topic }: { group: string; topic: string }): string {
  return `${group} ${topic}`;
}

/** `samples` are of the same shards and span `TREND_MS` or a little more, the oldest first. */
export function decideBacklog(
  samples: readonly LagSample[],
  work: Consumption,
  earlier?: Trial,
): BacklogDecision {
  const { atMs, unconsumed, waiting, maxAtOnce } = samples.at(-1)!;
  const { arrivalRate, passedRate } = measureTrend(samples);
  // The group's place also moves past the messages that its filter skips, and those are a part of its lag.
  const rate = work.handledRate > 0 ? Math.max(work.handledRate, passedRate) : 0;
  const trial = earlier && atMs - earlier.atMs < TRIAL_LASTS_MS ? earlier : undefined;
  const isBehind = waiting > BEHIND_SECONDS * rate;
  if (!isBehind || samples.some((it) => it.waiting === 0))
    return {
      ...(isBehind ? { pods: podsInUse(work) } : decideSteady(samples, work, trial)),
      // What more pods failed to do holds for the next backlog too. A throughput alone may be outdated by then.
      trial: trial?.ceiling === undefined ? undefined : trial,
    };

  const figures = `is ${count(unconsumed, 'message')} behind; ${perSecond(arrivalRate)} arrive each second, and ${count(work.pods, 'pod')} ${work.pods === 1 ? 'consumes' : 'consume'} ${perSecond(rate)}`;
  const demandRate = arrivalRate / TARGET_UTILIZATION + unconsumed / CATCH_UP_SECONDS;
  const decision =
    findObstacle(work) ?? planCatchUp({ atMs, pods: work.pods, rate }, { demandRate, maxAtOnce }, trial);
  return { trial, ...decision, why: `${figures}. ${decision.why}` };
}

/** Returns the pods that would consume `demandRate` messages a second, as far as more pods can. */
function planCatchUp(
  present: Trial,
  { demandRate, maxAtOnce }: { demandRate: number; maxAtOnce: number },
  earlier: Trial | undefined,
): BacklogDecision {
  const trial = judgeTrial(earlier, present);
  const { ceiling = Infinity } = trial;
  const measured = ceiling === Infinity ? present : trial;
  const wanted = Math.ceil((demandRate * measured.pods) / measured.rate);
  const pods = Math.max(1, Math.min(wanted, MAX_GROWTH * present.pods, maxAtOnce, ceiling));
  const aim = `${count(wanted, 'pod')} would catch up in about ${duration(CATCH_UP_SECONDS * 1000)}`;
  if (pods >= wanted) return { pods, trial, cause: 'Pods', why: aim };
  if (pods === ceiling) {
    const why = `More pods were tried and added little, so something that they share allows only the work of ${count(pods, 'pod')}`;
    return { pods, trial, cause: 'NoGain', why };
  }
  return pods === maxAtOnce
    ? {
        pods,
        trial,
        cause: 'Order',
        why: `Its group is ordered, so no more than ${count(pods, 'pod')} can work at once`,
      }
    : { pods, trial, cause: 'Pods', why: `${aim}, and ${pods} are to be tried first` };
}

/** Pods that are finishing a backlog are busier than what keeps arriving would make them. */
function decideSteady(
  samples: readonly LagSample[],
  work: Consumption,
  trial: Trial | undefined,
): BacklogDecision {
  if (work.failedRate > work.handledRate) return { pods: podsInUse(work) };
  const [first, last] = [samples[0]!, samples.at(-1)!];
  const arrived = Math.max(0, last.arrived - first.arrived);
  const drained = Math.max(0, first.unconsumed - last.unconsumed);
  const lastingShare = first.unconsumed === 0 ? 1 : arrived / (arrived + drained) || 0;
  const pods = Math.ceil((work.busyPods * lastingShare) / TARGET_UTILIZATION);
  const useful = Math.min(work.isHeldByDependency ? podsInUse(work) : Infinity, trial?.ceiling ?? Infinity);
  // With a lasting share, the method's load would ask for the pods that are of no use after all.
  return pods > useful ? { pods: useful } : { pods, lastingShare };
}

function podsInUse({ pods, busyPods }: Consumption): number {
  return Math.min(pods, Math.ceil(busyPods));
}

/** The rate of arrival is that of the quieter half of the time, since a burst is counted as lag already. */
function measureTrend(samples: readonly LagSample[]): { arrivalRate: number; passedRate: number } {
  const [first, middle, last] = [samples[0]!, samples[samples.length >> 1]!, samples.at(-1)!];
  const rateOf = (from: LagSample, to: LagSample, read: (sample: LagSample) => number): number =>
    Math.max(0, (1000 * (read(to) - read(from))) / (to.atMs - from.atMs) || 0);
  // A purge or a reset moves the group's place at one moment too.
  const steady = (read: (sample: LagSample) => number): number =>
    Math.min(rateOf(first, middle, read), rateOf(middle, last, read));
  return { arrivalRate: steady((it) => it.arrived), passedRate: steady((it) => it.arrived - it.unconsumed) };
}

/** Returns why more pods would not shorten a backlog, if that can be told without trying them. */
function findObstacle(
  work: Consumption,
): Required<Pick<BacklogDecision, 'pods' | 'cause' | 'why'>> | undefined {
  const { handledRate, failedRate, fedShare, pods } = work;
  const inUse = podsInUse(work);
  if (failedRate > handledRate)
    return {
      pods: inUse,
      cause: 'Failing',
      why: 'Most of its tries fail, so more pods would only fail faster',
    };
  if (work.isHeldByDependency)
    return {
      pods: inUse,
      cause: 'Dependency',
      why: 'It waits for something else, which more pods would not speed up',
    };
  if (handledRate === 0)
    return {
      pods: inUse,
      cause: 'Stopped',
      why: 'No message is being finished, so nothing says that more pods would help',
    };
  if (fedShare < 0.5)
    return {
      pods: Math.min(pods, Math.ceil(Math.max(work.busyPods, fedShare * pods))),
      cause: 'Order',
      why: 'Its pods have room, but the broker holds messages back for their order, their retries or a quota, so more pods would not help',
    };
  return work.isGrowing
    ? { pods, cause: 'Growing', why: 'The tuner is still making each pod faster' }
    : undefined;
}

/** Compares the throughput of the present pods with that of fewer, and returns the trial to remember. */
function judgeTrial(earlier: Trial | undefined, present: Trial): Trial {
  if (earlier?.ceiling !== undefined) return earlier;
  if (!earlier || present.pods <= earlier.pods) return present;
  const [growth, gain] = [present.pods / earlier.pods, present.rate / earlier.rate];
  if (growth < JUDGED_GROWTH) return earlier;
  if (gain - 1 >= USEFUL_GAIN * (growth - 1)) return present;
  return { ...earlier, atMs: present.atMs, ceiling: Math.max(earlier.pods, Math.round(earlier.pods * gain)) };
}
