import { setTimeout } from 'node:timers/promises';
import { bufferPool } from '../../io/buffer-pool.ts';
import type { AcknowledgedState } from '../model/shard-state.ts';
import { VOLUME_FORMAT } from '../model/shard-state.ts';
import { hasRecords } from '../storage/log-files.ts';
import type { LogFile } from '../storage/log-files.ts';
import { DamagedFileError, UnrepairedError } from '../storage/repairs.ts';
import { toFrames } from '../storage/sorted-file.ts';
import { NO_ROOM } from '../storage/volume.ts';
import type { Volume } from '../storage/volume.ts';
import type { RepairKind } from '../../control/report.ts';
import { Chore } from './chore.ts';
import type { Gaps } from './gaps.ts';
import { FileUses } from './file-uses.ts';
import { liveRecords } from './live-records.ts';
import type { LiveParts } from './live-records.ts';
import type { Projection } from './projection.ts';
import { replaceFiles, sweepIndexes } from './replace-files.ts';
import { planRewrite } from './rewrite-policy.ts';
import type { Conditions } from './rewrite-policy.ts';

const BATCH_BYTES = 4 * 1024 * 1024;
const MEASURED_PER_STEP = 64;
/** An Async master may be ahead of its replicas. It waits this long for them before it gives a step up. */
const REPLICATION_WAIT = { tries: 50, ms: 10 };
/** A file whose rewrite has met damage that a peer may yet repair leaves its turn to the others for this long. */
const REPAIR_WAIT_MS = 60_000;

interface Parts extends LiveParts {
  readonly projection: Projection;
  readonly volume: Volume;
  readonly gaps: Gaps;
  readonly listener: { repaired(kind: RepairKind, message: string): void };
  readonly conditions: () => Conditions;
  /** Called after each step that has changed the files. */
  readonly onFreed: () => Promise<void>;
}

/** Frees the space of dead records, by deleting or rewriting the files before the last snapshot. It needs nothing from other members. */
export class Reclaimer extends Chore {
  /** No election can take back what is before this offset. */
  replicatedOffset = 0;
  /** The volume holds some records twice while this is true. */
  isRewriting = false;
  readonly #parts: Parts;
  readonly #uses: FileUses;
  readonly #damagedAtMs = new WeakMap<LogFile, number>();
  /** A snapshot that is on this disk begins at this offset, in this state's log. */
  #basis: { readonly offset: number; readonly state?: AcknowledgedState } = { offset: 0 };

  constructor(parts: Parts) {
    super();
    this.#parts = parts;
    this.#uses = new FileUses(parts);
    parts.projection.onExpiry = (range) => this.#uses.touch(range);
  }

  protected async runSteps(): Promise<void> {
    const { log, catalog, projection, onFreed } = this.#parts;
    const { generation } = log;
    const measured = new Set<LogFile>();
    try {
      while (!this.isClosed && projection.isCurrent && (await this.#step(projection.state, measured)))
        await onFreed();
    } catch (error) {
      // Damage has a condition of its own, and a cut or a backfill takes files away from under a read. The next run
      // tries again.
      const isReplaced = error instanceof DamagedFileError && !catalog.has(error.file);
      if (!(error instanceof UnrepairedError || isReplaced) && generation === log.generation) throw error;
    }
  }

  /** Tells whether there may be more to do. */
  async #step(state: AcknowledgedState, measured: Set<LogFile>): Promise<boolean> {
    const { catalog, conditions } = this.#parts;
    const files = catalog.files.slice(0, catalog.indexAt(this.#findBasis(state)));
    if (files.some((file) => hasRecords(file) && file.end <= state.keptFrom))
      return this.#delete(state, () => catalog.dropBefore(Math.min(state.keptFrom, files.at(-1)!.end)));
    if (state.format < VOLUME_FORMAT) return false;

    // A file whose timers are coming due is always stale, so one run measures each file only once between two changes.
    const stale = files.filter((file) => !measured.has(file) && this.#uses.isStale(file, state));
    for (const file of stale.slice(0, MEASURED_PER_STEP))
      await this.#uses.measure(file, state).then(() => measured.add(file));
    const uses = files.map((file) => this.#uses.of(file));
    const dead = files.filter((file, at) => hasRecords(file) && uses[at]?.liveMessages === 0);
    const now = conditions();
    const plan = planRewrite(
      uses.map((use, at) => (now.isShort || !this.#awaitsRepair(files[at]!) ? use : undefined)),
      now,
    );
    if (dead.length === 0 && !plan) return stale.length > MEASURED_PER_STEP;
    measured.clear();
    if (dead.length === 0) return this.#rewrite(state, files.slice(plan!.from, plan!.to));
    return this.#delete(state, async () => {
      for (const file of dead) await catalog.discard(file);
    });
  }

  #awaitsRepair(file: LogFile): boolean {
    return performance.now() - (this.#damagedAtMs.get(file) ?? -Infinity) < REPAIR_WAIT_MS;
  }

  #findBasis(state: AcknowledgedState): number {
    const { log } = this.#parts;
    const { snapshot } = state;
    if (snapshot && snapshot.end <= Math.min(log.durableEnd, this.replicatedOffset))
      this.#basis = { offset: snapshot.start, state };
    return this.#basis.state === state ? this.#basis.offset : 0;
  }

  async #delete(state: AcknowledgedState, remove: () => Promise<void>): Promise<boolean> {
    if (!(await this.#isFinal(state))) return false;
    await remove();
    await sweepIndexes(this.#parts);
    return true;
  }

  async #rewrite(state: AcknowledgedState, files: readonly LogFile[]): Promise<boolean> {
    if (!(await this.#isFinal(state))) return false;
    const write = (): Promise<boolean> =>
      replaceFiles(this.#parts, files, {
        kind: 'sorted',
        batches: this.#framesOf(state, files),
        mayReplace: () => this.#isFinal(state),
      });
    this.isRewriting = true;
    const outcome = await this.#parts.volume.ifRoom(write).finally(() => (this.isRewriting = false));
    return outcome !== NO_ROOM && outcome;
  }

  async *#framesOf(state: AcknowledgedState, files: readonly LogFile[]): AsyncGenerator<Buffer> {
    // A record that a peer may still have is given up only if its file's space is needed.
    const { gaps, listener, conditions } = this.#parts;
    let passed: UnrepairedError | undefined;
    const mayPass = (damage: UnrepairedError, file: LogFile): boolean => {
      if (!damage.isLost) this.#damagedAtMs.set(file, performance.now());
      if (passed?.isLost !== false) passed = damage;
      return damage.isLost || conditions().isShort;
    };
    for await (const records of liveRecords(this.#parts, state, files.filter(hasRecords), {
      batchBytes: BATCH_BYTES,
      mayPass,
    })) {
      if (this.isClosed) return;
      const frames = toFrames(records, bufferPool);
      yield frames;
      bufferPool.recycle(frames);
    }
    if (passed?.isLost) listener.repaired('loss', `${passed.message}, so the message is given up`);
    else if (passed) await gaps.markIncomplete({ start: files[0]!.start, end: files.at(-1)!.end });
  }

  /** Tells whether what is dead in the state by now is dead for good, and flushes the log that says so. */
  async #isFinal(state: AcknowledgedState): Promise<boolean> {
    const { log, projection } = this.#parts;
    const { appliedOffset } = state;
    for (let tries = 0; this.replicatedOffset < appliedOffset && tries < REPLICATION_WAIT.tries; tries++)
      await setTimeout(REPLICATION_WAIT.ms);
    await log.syncWritten();
    return (
      this.replicatedOffset >= appliedOffset &&
      projection.isCurrent &&
      projection.state === state &&
      !this.isClosed
    );
  }
}
