// Runs one application under Sluice, pm2 and Platformatic Watt.
import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, readFileSync } from 'node:fs';
import { copyFile, mkdir, mkdtemp, rm, writeFile } from 'node:fs/promises';
import { type AddressInfo, createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { promisify } from 'node:util';
import { startRpcPod } from '../../support/pod.ts';
import { attachTuner } from '../../support/tuner.ts';
import type { Server } from '../speed/compare.ts';

const PACKAGES = ['express@5.3.0', 'pm2@7.0.4', 'wattpm@3.65.0', '@platformatic/node@3.65.0'];
const FOLDER = join(import.meta.dirname, '../../../.tools/application-peers');
const APPLICATION = join(FOLDER, 'server.cjs');
const PEER_WORKERS = 2;
const START_LIMIT_MS = 30_000;

export interface Host extends Server {
  readonly port: number;
}

export async function install() {
  const marker = join(FOLDER, '.installed');
  await mkdir(FOLDER, { recursive: true });
  await copyFile(join(import.meta.dirname, 'server.cjs'), APPLICATION);
  if (existsSync(marker) && readFileSync(marker, 'utf8') === PACKAGES.join()) return;
  await writeFile(join(FOLDER, 'package.json'), JSON.stringify({ name: 'shop', main: 'server.cjs' }));
  const flags = ['--ignore-scripts', '--no-audit', '--no-fund', '--save-exact', '--prefix', FOLDER];
  await promisify(execFile)('npm', ['install', ...flags, ...PACKAGES]);
  await writeFile(marker, PACKAGES.join());
}

/** The pod has no settings, so it starts with one worker and the tuner on. */
export async function startSluice() {
  const pod = await startRpcPod('', {
    workload: { modulePath: APPLICATION },
  });
  if (pod.report?.problem)
    await pod.stop().then(() => Promise.reject(new Error(pod.report?.problem?.message)));
  return {
    label: 'Sluice',
    port: pod.ports.http!,
    changes: attachTuner([pod]).changes,
    get pids() {
      return withChildren(pod.process.pid!);
    },
    [Symbol.asyncDispose]: () => pod.stop().then(() => undefined),
  };
}

export function startPm2() {
  return startPeer('pm2', async (home) => ({
    args: ['node_modules/pm2/bin/pm2-runtime', APPLICATION, '--instances', String(PEER_WORKERS)],
    // The last three turn off its checks for updates and its link to a monitoring service.
    env: {
      PM2_HOME: home,
      PM2_DISCRETE_MODE: 'true',
      PM2_DISABLE_VERSION_CHECK: 'true',
      PM2_NO_INTERACTION: 'true',
    },
  }));
}

/** Watt looks for updates only when it creates a project, and has no telemetry unless it is given an exporter. */
export function startWatt() {
  return startPeer('Watt', async (home, port) => {
    const config = {
      $schema: 'https://schemas.platformatic.dev/wattpm/3.65.0.json',
      applications: [{ id: 'shop', path: FOLDER }],
      entrypoint: 'shop',
      workers: PEER_WORKERS,
      server: { hostname: '127.0.0.1', port },
      logger: { level: 'warn' },
      managementApi: false,
      metrics: false,
      // Otherwise it replaces workers that are busy for long, and loses their requests.
      health: { enabled: false },
    };
    await writeFile(join(home, 'watt.json'), JSON.stringify(config));
    return { args: ['node_modules/wattpm/bin/cli.js', 'start', home], env: {} };
  });
}

async function startPeer(
  label: string,
  prepare: (home: string, port: number) => Promise<{ args: string[]; env: object }>,
): Promise<Host> {
  await using held = new AsyncDisposableStack();
  const [home, port] = [await mkdtemp(join(tmpdir(), 'sluice-peer-')), await freePort()];
  held.defer(() => rm(home, { recursive: true, force: true }));
  const { args, env } = await prepare(home, port);
  const child = spawn(process.execPath, args, {
    cwd: FOLDER,
    env: {
      PATH: process.env.PATH,
      HOME: home,
      TMPDIR: home,
      PORT: String(port),
      ...env,
    },
    stdio: ['ignore', 'pipe', 'pipe'],
  });
  const exited = once(child, 'exit');
  held.defer(async () => {
    if (child.kill('SIGINT')) await exited;
  });
  let output = '';
  for (const stream of [child.stdout, child.stderr])
    stream.on('data', (chunk: Buffer) => (output = (output + chunk.toString()).slice(-4000)));

  const isServing = () =>
    fetch(`http://127.0.0.1:${port}/users/1`).then(
      ({ ok }) => ok,
      () => false,
    );
  for (const end = performance.now() + START_LIMIT_MS; !(await isServing()); await setTimeout(100))
    if (child.exitCode !== null || performance.now() > end)
      throw new Error(`${label} did not start:\n${output}`);
  const running = held.move();
  return {
    label,
    port,
    get pids() {
      return withChildren(child.pid!);
    },
    [Symbol.asyncDispose]: () => running.disposeAsync(),
  };
}

async function freePort() {
  await using server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  return (server.address() as AddressInfo).port;
}

function withChildren(pid: number) {
  const children = readFileSync(`/proc/${pid}/task/${pid}/children`, 'utf8').split(' ').filter(Boolean);
  return [pid, ...children.map(Number)];
}
