import { randomUUID } from 'node:crypto';
import { open, rm, stat } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { BusyCode, Profile, ProfileCommand } from '../../control/profile.ts';
import type { Findings } from '../model/examination.ts';
import { type PooledWorker, SILENT_MS } from '../workers/pooled-worker.ts';

const MIB = 1024 * 1024;
const CHUNK_BYTES = MIB;
/** A file that nobody reads for this long is deleted. */
const UNREAD_MS = 120_000;
const MAX_FILES = 128;
const SAMPLE_MS = 1000;
const ANSWER_MS = 3000;
const HEAP_LIMIT_MS = 300_000;
const MAX_BLOCKED_WORKERS = 3;
/** V8 builds a snapshot in memory, where it can take this many times the heap's size. */
const SNAPSHOT_FACTOR = 13;

export interface ProfileHost {
  workers(): readonly PooledWorker[];
  /** Returns how much more memory the pod may take. */
  freeBytes(): number;
  /** This is called when a worker can take calls again. */
  roomChanged(): void;
}

/** Takes profiles of a pod's workers, and keeps each file until the command that asked for it has read it. */
export class Profiles {
  readonly #host: ProfileHost;
  readonly #files = new Map<string, NodeJS.Timeout>();

  constructor(host: ProfileHost) {
    this.#host = host;
  }

  handleCommand(command: ProfileCommand): Promise<unknown> {
    if (command.name === 'busyCode') return this.#findBusyCode();
    if (command.name === 'finishProfiles')
      return Promise.all(this.#host.workers().map(({ examinations }) => examinations.finish())).then(
        () => undefined,
      );
    if (command.name === 'profileChunk') return this.#readChunk(command.id, command.offset);
    return this.#take(command);
  }

  async close(): Promise<void> {
    await Promise.all([...this.#files.keys()].map((id) => this.#delete(id)));
  }

  async #take(command: Extract<ProfileCommand, { worker: string }>): Promise<Profile> {
    const worker = this.#host
      .workers()
      .find(({ name, state }) => name === command.worker && state !== 'ending');
    if (!worker) throw new Error(`${command.worker} has gone`);
    if (this.#files.size >= MAX_FILES) throw new Error(`${MAX_FILES} profiles are waiting to be read`);
    const id = randomUUID();
    const path = pathOf(id);
    try {
      const { summary } = await (command.name === 'cpuProfile'
        ? worker.examinations.run({
            kind: 'cpu',
            durationMs: command.durationMs,
            path,
            limitMs: command.durationMs + 10 * ANSWER_MS,
          })
        : this.#snapshot(worker, path, command.isForced));
      this.#files.set(id, setTimeout(() => void this.#delete(id), UNREAD_MS).unref());
      return { id, bytes: (await stat(path)).size, summary };
    } catch (error) {
      await this.#delete(id);
      throw error;
    }
  }

  async #snapshot(worker: PooledWorker, path: string, isForced: boolean): Promise<Findings> {
    const [neededBytes, freeBytes] = [SNAPSHOT_FACTOR * worker.heartbeat.memoryBytes, this.#host.freeBytes()];
    if (neededBytes > freeBytes && !isForced)
      throw new Error(
        `a snapshot of ${worker.name} may take ${Math.ceil(neededBytes / MIB)} MiB, and the pod is ` +
          `${Math.max(0, Math.floor(freeBytes / MIB))} MiB from its memory limit; give --force to risk the pod`,
      );
    return worker.examinations
      .run({ kind: 'heap', path, limitMs: HEAP_LIMIT_MS })
      .finally(() => this.#host.roomChanged());
  }

  /** Resolves to Base64. The file is deleted when its end has been read. */
  async #readChunk(id: string, offset: number): Promise<string> {
    if (!this.#files.get(id)?.refresh()) throw new Error('the profile is not there any more');
    await using file = await open(pathOf(id));
    const { buffer, bytesRead } = await file.read(Buffer.allocUnsafe(CHUNK_BYTES), { position: offset });
    if (offset + bytesRead >= (await file.stat()).size) await this.#delete(id);
    return buffer.toString('base64', 0, bytesRead);
  }

  #delete(id: string): Promise<void> {
    clearTimeout(this.#files.get(id));
    this.#files.delete(id);
    return rm(pathOf(id), { force: true });
  }

  async #findBusyCode(): Promise<BusyCode[]> {
    const serving = this.#host.workers().filter(({ state }) => state === 'online' || state === 'retiring');
    const blocked = serving.filter(({ lastMessageAt }) => performance.now() - lastMessageAt >= SILENT_MS);
    const [busiest] = serving.toSorted((a, b) => b.meter.busy - a.meter.busy);
    if (blocked.length > 0)
      return Promise.all(
        blocked.slice(0, MAX_BLOCKED_WORKERS).map(async (worker) => ({
          worker: worker.name,
          blockedAt: await worker.locateBlock(ANSWER_MS),
        })),
      );
    if (!busiest) return [];
    const { summary } = await busiest.examinations.run({
      kind: 'cpu',
      durationMs: SAMPLE_MS,
      limitMs: SAMPLE_MS + 2 * ANSWER_MS,
    });
    return [{ worker: busiest.name, summary }];
  }
}

function pathOf(id: string): string {
  return join(tmpdir(), `sluice-profile-${id}`);
}
