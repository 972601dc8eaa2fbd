import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtemp, readFile, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import type { BrokerClusterStatus, RpcClusterStatus } from '../../operator/api/status.ts';
import { type MemberRow, memberRows } from '../../operator/cli/ps.ts';
import { askDev } from '../../operator/local/dev-socket.ts';

export const CLI = fileURLToPath(new URL('../../dist/operator/cli/bin.js', import.meta.url));
export const EXAMPLES = fileURLToPath(new URL('../../examples', import.meta.url));

const READY_TIMEOUT_MS = 45_000;
const MAX_OUTPUT_LENGTH = 200_000;

export type AnyStatus = Omit<BrokerClusterStatus, 'endpoints'> & {
  endpoints?: Partial<RpcClusterStatus['endpoints'] & BrokerClusterStatus['endpoints']>;
};

export interface DevOptions {
  /** Manifests: YAML text, objects, or both. */
  manifests?: string | (string | object)[];
  files?: string[];
  /** Left out, it is a new folder that `stop` removes. */
  dataDir?: string;
  /** False returns at once, for manifests that never become Ready. */
  waitForReady?: boolean;
  standardPorts?: boolean;
  /** False leaves out `--verbose`. */
  verbose?: boolean;
  args?: string[];
  env?: Record<string, string>;
  /** The CLI of another release. */
  cli?: string;
}

export type Dev = Awaited<ReturnType<typeof startDev>>;

/** Runs the compiled CLI to its end. */
export function sluice(args: string[], input = '', env: NodeJS.ProcessEnv = process.env) {
  return new Promise<{ code: number | null; stdout: string; stderr: string }>((resolve) => {
    const child = execFile(process.execPath, [CLI, ...args], { env }, (_, stdout, stderr) =>
      resolve({ code: child.exitCode, stdout, stderr }),
    );
    child.stdin?.end(input);
  });
}

/** Starts `sluice dev` from dist/, on ports that the system chooses. */
export async function startDev(options: DevOptions) {
  const scratch = await mkdtemp(join(tmpdir(), 'sluice-dev-'));
  const dataDir = options.dataDir ?? join(scratch, 'data');
  const files = [...(options.files ?? [])];
  if (options.manifests) {
    const documents = [options.manifests]
      .flat()
      .map((it) => (typeof it === 'string' ? it : JSON.stringify(it)));
    files.push(join(scratch, 'manifests.yaml'));
    await writeFile(join(scratch, 'manifests.yaml'), documents.join('\n---\n'));
  }

  const flags = ['--data-dir', dataDir, ...(options.standardPorts ? [] : ['--ephemeral-ports'])];
  if (options.verbose !== false) flags.push('--verbose');
  const child = spawn(
    process.execPath,
    [options.cli ?? CLI, 'dev', ...files, ...flags, ...(options.args ?? [])],
    {
      stdio: ['ignore', 'pipe', 'pipe'],
      env: { ...process.env, ...options.env },
    },
  );
  const exited = once(child, 'close').then(([code]) => code as number | null);
  const killOnExit = () => child.kill('SIGKILL');
  process.once('exit', killOnExit);
  void exited.then(() => process.off('exit', killOnExit));

  let output = '';
  const ready = Promise.withResolvers<void>();
  for (const stream of [child.stdout, child.stderr]) {
    stream.setEncoding('utf8').on('data', (text: string) => {
      output = (output + text).slice(-MAX_OUTPUT_LENGTH);
      if (stream === child.stdout && /^ready$/m.test(text)) ready.resolve();
    });
  }

  const resources = async () => (await askDev(dataDir))?.resources ?? [];
  const status = async (name: string) =>
    ((await resources()).find((it) => it.metadata.name === name)?.status ?? {}) as AnyStatus;
  const stop = async () => {
    child.kill('SIGTERM');
    const code = await exited;
    await rm(scratch, { recursive: true, force: true, maxRetries: 5 });
    return code;
  };

  const dev = {
    dataDir,
    pid: child.pid!,
    exited,
    /** What it and its members have printed. */
    output: () => output,
    /** The `status` of the resource with this name, as `sluice status -o json` has it. */
    status,
    /** The rows of `sluice ps -o json`. */
    ps: async (cluster?: string): Promise<MemberRow[]> =>
      (await resources()).flatMap(memberRows).filter((row) => !cluster || row.cluster === cluster),
    /** `http` and `webSocket` of an RpcCluster, or `nameServer` of a BrokerCluster. */
    endpoints: async (name: string) =>
      (await status(name)).endpoints as Required<NonNullable<AnyStatus['endpoints']>>,
    async credentials(name: string, which: 'credentials' | 'adminCredentials' = 'credentials') {
      const folder = (await status(name))[which]!;
      const read = (key: string) => readFile(join(folder, key), 'utf8');
      return { accessKey: await read('accessKey'), secretKey: await read('secretKey') };
    },
    /** Interrupts it and resolves to its exit code. */
    stop,
    /** Ends it with SIGKILL and keeps the data. Its members exit by themselves. */
    async kill() {
      child.kill('SIGKILL');
      await exited;
    },
    [Symbol.asyncDispose]: async () => {
      await stop();
    },
  };

  if (options.waitForReady === false) return dev;
  const timeout = once(AbortSignal.timeout(READY_TIMEOUT_MS), 'abort');
  if (
    await Promise.race([ready.promise.then(() => true), exited.then(() => false), timeout.then(() => false)])
  ) {
    return dev;
  }
  await stop();
  throw new Error(`sluice dev did not become ready:\n${output}`);
}
