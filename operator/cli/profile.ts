import { createWriteStream } from 'node:fs';
import { mkdir, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { type Command, WorkerRow } from '../../runtime/control/messages.ts';
import { MAX_PROFILE_MS, Profile } from '../../runtime/control/profile.ts';
import { messageOf, UserError } from '../platform/errors.ts';
import { mebibytes } from '../tuning/figures.ts';
import type { CommandChannel } from './command-channel.ts';
import { readDurationMs } from './durations.ts';
import { Members } from './members.ts';
import { reportProgress, show, table, titleOf, warn } from './output.ts';
import { drawHotSpots, joinSummaries } from './profile-text.ts';
import type { ReadOptions } from './resources.ts';

const MAX_WORKERS = 64;
/** A member gives up on a worker before this, and says why. */
const ANSWER_LIMIT_MS = 360_000;

export interface ProfileOptions extends ReadOptions {
  readonly heap?: boolean;
  readonly duration: string;
  readonly member?: string;
  readonly worker?: string;
  readonly dir: string;
  readonly force?: boolean;
}

interface Target {
  readonly member: string;
  readonly channel: CommandChannel;
  readonly worker: WorkerRow;
}

export async function profile(name: string, options: ProfileOptions): Promise<void> {
  const durationMs = readDurationMs('--duration', options.duration);
  if (durationMs > MAX_PROFILE_MS) throw new UserError('--duration: a profile may last at most 5m');
  const members = await Members.find(name, options, 'RpcCluster');
  await mkdir(options.dir, { recursive: true }).catch((error: unknown) => {
    throw new UserError(`--dir: ${messageOf(error)}`);
  });
  using channels = new DisposableStack();
  const targets = await findTargets(members, options, channels);
  using _ = reportProgress(options.heap ? 'taking a heap snapshot' : `profiling for ${options.duration}`);
  const finish = (): void => {
    for (const channel of new Set(targets.map((it) => it.channel)))
      channel.command({ name: 'finishProfiles' }).catch(() => undefined);
  };
  // A second Ctrl-C ends the command as usual.
  if (!options.heap) process.once('SIGINT', finish);
  const results = await Promise.allSettled(targets.map((target) => take(target, durationMs, options)));
  const failures = results.flatMap((it) => (it.status === 'rejected' ? messageOf(it.reason) : []));
  const files = results.flatMap((it) => (it.status === 'fulfilled' ? it.value : []));
  if (files.length === 0) throw new UserError(failures.join('\n'));
  const summary = options.heap ? undefined : joinSummaries(files.flatMap((it) => it.summary ?? []));
  show(options, { ...summary, files, failures }, () =>
    [
      ...(summary ? [drawHotSpots(titleOf(members.resource), files.length, summary)] : []),
      table(files.map(({ path, bytes }) => [path, mebibytes(bytes)])),
      `Open ${files.length > 1 ? 'them' : 'it'} in the ${options.heap ? 'Memory' : 'Performance'} panel of Chrome's DevTools.`,
    ].join('\n\n'),
  );
  for (const failure of failures) warn(failure);
}

/** A CPU profile is of every chosen worker. A snapshot stops its worker, so only the largest gets one. */
async function findTargets(
  members: Members,
  options: ProfileOptions,
  channels: DisposableStack,
): Promise<Target[]> {
  const reachable = members.reachable();
  const chosen = reachable.filter(({ name }) => name === (options.member ?? name));
  if (chosen.length === 0)
    throw new UserError(
      `--member: the members that can be reached are ${reachable.map(({ name }) => name).join(', ')}`,
    );
  if (chosen.length > MAX_WORKERS) throw new UserError(`it has over ${MAX_WORKERS} members; give --member`);
  const all: Target[] = [];
  for (const member of chosen) {
    const channel = channels.use(await members.connect(member));
    const workers = WorkerRow.array().parse(await channel.command({ name: 'workers' }));
    for (const worker of workers)
      if (worker.state !== 'loading') all.push({ member: member.name, channel, worker });
  }
  if (all.length === 0) throw new UserError('no worker has loaded the module; sluice status says why');
  const targets = all.filter(({ worker }) => worker.name === (options.worker ?? worker.name));
  if (targets.length === 0)
    throw new UserError(
      `--worker: the workers are ${[...new Set(all.map(({ worker }) => worker.name))].join(', ')}`,
    );
  if (options.heap) return targets.sort((a, b) => b.worker.memoryBytes - a.worker.memoryBytes).slice(0, 1);
  if (targets.length > MAX_WORKERS)
    throw new UserError(`it has over ${MAX_WORKERS} workers; give --member or --worker`);
  return targets;
}

async function take(
  { member, channel, worker: { name: worker } }: Target,
  durationMs: number,
  { heap, force = false, dir }: ProfileOptions,
): Promise<Omit<Profile, 'id'> & { member: string; worker: string; path: string }> {
  const command: Command = heap
    ? { name: 'heapSnapshot', worker, isForced: force }
    : { name: 'cpuProfile', worker, durationMs };
  const { id, bytes, summary } = Profile.parse(await channel.command(command, ANSWER_LIMIT_MS));
  const time = new Date().toISOString().replaceAll(/[-:.]/g, '');
  const file = `${member}.${worker}.${time}.${heap ? 'heapsnapshot' : 'cpuprofile'}`.replaceAll(
    /[^\w.-]/g,
    '_',
  );
  const path = join(dir, file);
  try {
    // A snapshot holds the module's secrets.
    await pipeline(readChunks(channel, id, bytes), createWriteStream(path, { mode: 0o600 }));
  } catch (error) {
    await rm(path, { force: true });
    throw error;
  }
  return { member, worker, path, bytes, summary };
}

async function* readChunks(channel: CommandChannel, id: string, bytes: number): AsyncGenerator<Buffer> {
  for (let offset = 0; offset < bytes;) {
    const chunk = Buffer.from(String(await channel.command({ name: 'profileChunk', id, offset })), 'base64');
    if (chunk.length === 0) throw new UserError('the profile ends early');
    offset += chunk.length;
    yield chunk;
  }
}
