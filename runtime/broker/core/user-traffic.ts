import { getOrInsert } from '../../control/maps.ts';

/** What one user has sent and received through this member, while it was master. */
export interface Traffic {
  publishedBytes: number;
  consumedBytes: number;
  /** These sum the time that its calls have waited for a quota, or for their share of an overloaded shard. */
  publishDelayMs: number;
  consumeDelayMs: number;
  /** This counts the sends that were refused after such a wait. */
  refusedSends: number;
}

/** Keeps each user's totals since the process began, for as long as the user exists. */
export class UserTraffic {
  readonly byUser = new Map<string, Traffic>();

  of(user: string): Traffic {
    return getOrInsert(this.byUser, user, noTraffic);
  }

  keepOnly(exists: (user: string) => boolean): void {
    for (const user of this.byUser.keys()) if (!exists(user)) this.byUser.delete(user);
  }
}

function noTraffic(): Traffic {
  return { publishedBytes: 0, consumedBytes: 0, publishDelayMs: 0, consumeDelayMs: 0, refusedSends: 0 };
}
