import { isDeepStrictEqual } from 'node:util';
import { parseDurationMs } from '../../runtime/control/duration.ts';
import type { BrokerLink, BrokerSettings } from '../../runtime/control/settings.ts';
import { type BrokerUser, userNameOf } from '../api/broker-user.ts';
import { clusterKeyOf } from '../api/declarations.ts';
import type { LiveCluster } from '../control/live-cluster.ts';
import { idOf, keyText } from '../platform/identity.ts';
import type { ResourceKey, UserSecret } from '../platform/platform.ts';
import { isServing } from './health.ts';
import type { Applicant, Offer, UserKeys } from './user-keys.ts';

/** This is what a BrokerUser's reconcile last found in its Secret. */
export interface Reading {
  readonly uid: string | undefined;
  readonly secret: UserSecret | undefined;
  readonly offer: Offer;
  /** This is absent once the Secret must be read again. */
  readonly readAtMs?: number;
}

/** This is whom a cluster lets in, and how they know the cluster. */
export interface Roster
  extends UserKeys, Pick<BrokerSettings['auth'], 'users' | 'tenants'>, Pick<BrokerLink, 'tls'> {}

/** A cluster's rosters are numbered, since the answers about them may come in any order. */
interface Progress {
  published: number;
  confirmed?: { readonly number: number; readonly roster: Roster };
}

export interface ExchangeListener {
  offered(user: BrokerUser, cluster: ResourceKey): void;
  confirmed(cluster: ResourceKey): void;
}

/**
 * Carries keys from the reconciles of BrokerUsers to their cluster's, and carries back what the members have accepted.
 * So a cluster never waits for a team's Secret. Nothing here must outlast the operator.
 */
export class KeyExchange {
  readonly #listener: ExchangeListener;
  readonly #readings = new Map<string, Reading>();
  readonly #progress = new Map<string, Progress>();

  constructor(listener: ExchangeListener) {
    this.#listener = listener;
  }

  readingOf(user: BrokerUser): Reading | undefined {
    const reading = this.#readings.get(idOf(user));
    return reading?.uid === user.metadata.uid ? reading : undefined;
  }

  offer(user: BrokerUser, reading: Reading): void {
    const isNew = !isDeepStrictEqual(this.readingOf(user)?.offer, reading.offer);
    this.#readings.set(idOf(user), reading);
    if (isNew) this.#listener.offered(user, clusterKeyOf(user));
  }

  applicantOf(user: BrokerUser): Applicant {
    return {
      name: userNameOf(user),
      uid: user.metadata.uid,
      offer: this.readingOf(user)?.offer,
      overlapMs: parseDurationMs(user.spec.keyOverlap),
    };
  }

  /** Asks the members whether they have a roster that was sent to them and recorded. Nothing waits for the answer. */
  publish(cluster: ResourceKey, roster: Roster, live: LiveCluster): void {
    const progress = this.#progress.get(keyText(cluster)) ?? { published: 0 };
    this.#progress.set(keyText(cluster), progress);
    const { published, confirmed } = progress;
    if (confirmed?.number === published && isDeepStrictEqual(confirmed.roster, roster)) return;
    const number = ++progress.published;
    void live.confirmSettings().then((names) => {
      if (number < (progress.confirmed?.number ?? 0)) return;
      const ready = live.members().filter((it) => it.ready && !it.terminating);
      // A member of release 0.1 knows no BrokerUser.
      const haveIt = ready.every((it) => names.includes(it.name) && it.report && !it.report.isOldRelease);
      if (!haveIt || !ready.some(isServing)) return;
      progress.confirmed = { number, roster };
      this.#listener.confirmed(cluster);
    });
  }

  /** Returns the last roster that every ready member was seen to have. */
  confirmedBy(cluster: ResourceKey): Roster | undefined {
    return this.#progress.get(keyText(cluster))?.confirmed?.roster;
  }

  /** Makes a user's next reconcile read its Secret again. */
  expire(user: ResourceKey): void {
    const reading = this.#readings.get(keyText(user));
    if (reading) this.#readings.set(keyText(user), { ...reading, readAtMs: undefined });
  }

  forget(key: ResourceKey): void {
    for (const memory of [this.#readings, this.#progress]) memory.delete(keyText(key));
  }
}
