import { TRACE_TOPIC } from '../model/names.ts';
import type { Cause, Loss } from './retention-policy.ts';

const INTERVAL_MS = 60_000;
/** A member makes only a few events a minute, and losses must leave some for other news. */
const REPORTS_PER_INTERVAL = 4;
const MAX_NAMED = { losses: 4, groups: 3 };

const WHY: Record<Cause, string> = {
  TopicRetention: "by the Topic's retention",
  ClusterRetention: "by the cluster's retention",
  DropOldest: 'by whenFull: DropOldest',
  Consumed: 'to make room',
};

/** Gathers the messages that go unread into a few events. A loss that has to wait for its event is never dropped. */
export class LossReports {
  readonly #pending = new Map<string, Loss>();
  #recent: { readonly atMs: number; readonly keys: ReadonlySet<string> }[] = [];

  add(loss: Loss): void {
    // Clients write traces whether or not anybody ever reads them.
    if (loss.topic === TRACE_TOPIC && loss.groups.length === 0) return;
    const key = `${loss.cause} ${loss.topic}`;
    const { unread = 0, groups = [] } = this.#pending.get(key) ?? {};
    const named = [...new Set([...groups, ...loss.groups])];
    this.#pending.set(key, { ...loss, unread: unread + loss.unread, groups: named });
  }

  /** Returns the text of an event, if one is due. A topic that keeps losing messages has one a minute. */
  takeDue(nowMs: number): string | undefined {
    this.#recent = this.#recent.filter(({ atMs }) => nowMs - atMs < INTERVAL_MS);
    const hasNews = this.#pending.keys().some((key) => !this.#recent.some(({ keys }) => keys.has(key)));
    if (!hasNews || this.#recent.length >= REPORTS_PER_INTERVAL) return undefined;
    this.#recent.push({ atMs: nowMs, keys: new Set(this.#pending.keys()) });
    return this.takeAll();
  }

  takeAll(): string | undefined {
    const losses = [...this.#pending.values()].sort((a, b) => b.unread - a.unread);
    this.#pending.clear();
    if (losses.length === 0) return undefined;
    const others = losses.splice(MAX_NAMED.losses);
    const rest = others.reduce((sum, { unread }) => sum + unread, 0);
    const parts = [...losses.map(describe), ...(rest > 0 ? [`${rest} of other topics`] : [])];
    return `messages were deleted unread: ${parts.join('; ')}`;
  }
}

function describe({ topic, cause, unread, groups }: Loss): string {
  const more = groups.length > MAX_NAMED.groups ? ` and ${groups.length - MAX_NAMED.groups} more` : '';
  const who =
    groups.length === 0 ? 'no group' : `group ${groups.slice(0, MAX_NAMED.groups).join(', ')}${more}`;
  return `${unread} of topic ${topic} (${who}), ${WHY[cause]}`;
}
