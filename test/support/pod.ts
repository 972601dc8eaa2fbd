// Starts a real pod from dist/, and plays the operator on its control channel. It does not depend on vitest.
import { type ChildProcess, execFile, fork } from 'node:child_process';
import { EventEmitter, once } from 'node:events';
import { mkdir, mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { existsSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { WebSocket } from 'ws';
import { issueCertificates } from '../../operator/control/certificates.ts';
import { operatorIdentity } from '../../operator/control/identity.ts';
import { CONTROL_PROTOCOL, type Command, type Directive, Notice } from '../../runtime/control/messages.ts';
import {
  Listening,
  POD_ENV,
  type PodConfig,
  type Ports,
  type RpcWorkload,
  TLS_FILES,
  TLS_NAMES,
} from '../../runtime/control/pod-config.ts';
import type { Problem, Report } from '../../runtime/control/report.ts';
import type { RpcSettings, SchedulerSettings, Settings, Sizes } from '../../runtime/control/settings.ts';
import type { ReplicaStatus } from '../../runtime/control/shard.ts';

export const POD_SCRIPT = new URL('../../dist/runtime/main.js', import.meta.url);
const WAIT_LIMIT_MS = 30_000;
const PORTS = {
  RpcCluster: { http: 0, grpc: 0, probes: 0, control: 0 },
  BrokerCluster: { nameService: 0, remoting: 0, messaging: 0, replication: 0, probes: 0, control: 0 },
};

export const DEFAULT_SCHEDULER: SchedulerSettings = {
  type: 'Simple',
  queueType: 'Fifo',
  handlerFactor: 0.1,
  readRatio: 0,
  scanRatio: 0,
  maxQueueBytes: 64 * 1024 * 1024,
};

/** Every pod of one test process has the same CA, so that brokers can replicate to each other. */
export const certificates = await issueCertificates();

export interface PodOptions {
  readonly name?: string;
  readonly workload: PodConfig['workload'];
  readonly settings: Settings;
  readonly sizes?: Partial<Sizes>;
  /** Left out, the system chooses. */
  readonly ports?: Ports;
  /** Options for Node, such as `--cpu-prof`. */
  readonly execArgv?: string[];
  readonly env?: Record<string, string>;
  /** The entry point of another release. */
  readonly script?: URL;
}

export class Pod extends EventEmitter<{ report: [Report]; replica: [ReplicaStatus]; changed: [] }> {
  readonly name: string;
  readonly process: ChildProcess;
  /** Its exit code, or the signal that ended it. */
  readonly exited: Promise<number | string>;
  ports: Ports = {};
  /** All that it has logged. */
  output = '';
  /** The latest of each. */
  report: Report | undefined;
  replica: ReplicaStatus | undefined;
  readonly warnings: Problem[] = [];
  /** Holds its configuration, and its module if it was given as text. */
  readonly dir: string;
  readonly #answers = new Map<number, { result?: unknown; failure?: string }>();
  #commands = 0;
  #control: WebSocket | undefined;
  #hasExited = false;

  constructor(
    name: string,
    dir: string,
    { execArgv = [], script = POD_SCRIPT, env: own }: Partial<PodOptions>,
  ) {
    super();
    this.name = name;
    this.dir = dir;
    const env = {
      ...process.env,
      ...own,
      [POD_ENV.configPath]: join(dir, 'pod.json'),
      [POD_ENV.memberName]: name,
    };
    this.process = fork(script, { env, execArgv, silent: true });
    for (const stream of [this.process.stdout!, this.process.stderr!])
      stream.setEncoding('utf8').on('data', (text: string) => (this.output += text));
    this.process.once('message', (message) => {
      this.ports = Listening.parse(message).ports;
      this.emit('changed');
    });
    const outputEnded = Promise.all([once(this.process.stdout!, 'end'), once(this.process.stderr!, 'end')]);
    this.exited = Promise.all([once(this.process, 'exit'), outputEnded]).then(async ([[code, signal]]) => {
      await rm(dir, { recursive: true, force: true });
      this.#hasExited = true;
      this.emit('changed');
      return code ?? signal;
    });
  }

  /** Opens another connection to the control port, as the operator unless `identity` says otherwise. */
  dialControl(identity = {}, protocol = CONTROL_PROTOCOL): WebSocket {
    const operator = operatorIdentity({ data: certificates, location: 'the test certificates' });
    const options = { ...operator, ...identity, servername: TLS_NAMES.member };
    return new WebSocket(`wss://127.0.0.1:${this.ports.control}`, protocol, options);
  }

  async connect(): Promise<void> {
    await this.until(() => this.ports.control, 'listened');
    this.#control = this.dialControl().on('error', () => undefined);
    this.#control.on('message', (data: Buffer) => {
      const notice = Notice.parse(JSON.parse(data.toString()));
      if (notice.type === 'report') this.emit('report', (this.report = notice.report));
      if (notice.type === 'replica') this.emit('replica', (this.replica = notice.status));
      if (notice.type === 'warning') this.warnings.push(notice.warning);
      if (notice.type === 'answer') this.#answers.set(notice.id, notice);
      this.emit('changed');
    });
    await this.until(() => this.report, 'reported');
  }

  send(directive: Directive): void {
    this.#control!.send(JSON.stringify(directive));
  }

  async command(command: Command) {
    const id = this.#commands++;
    this.send({ type: 'command', id, command });
    const { result, failure } = await this.until(() => this.#answers.get(id), `answered ${command.name}`);
    if (failure) throw new Error(failure);
    return result;
  }

  /** Resolves to the first truthy value of `condition`, which is tried after each notice. */
  async until<Value>(condition: () => Value, what = `met ${String(condition)}`): Promise<NonNullable<Value>> {
    const signal = AbortSignal.timeout(WAIT_LIMIT_MS);
    for (;;) {
      const value = condition();
      if (value) return value;
      if (this.#hasExited || signal.aborted) {
        const state = JSON.stringify({ report: this.report, replica: this.replica });
        const fate = this.#hasExited ? `exited with ${await this.exited} and ` : '';
        throw new Error(`${this.name} ${fate}never ${what}\n${state}\n${this.output}`);
      }
      await once(this as EventEmitter, 'changed', { signal }).catch(() => undefined);
    }
  }

  async probe(path: string): Promise<{ status: number; text: string }> {
    const response = await fetch(`http://127.0.0.1:${this.ports.probes}${path}`);
    return { status: response.status, text: await response.text() };
  }

  /** SIGTERM shuts it down in good order. */
  stop(signal: NodeJS.Signals = 'SIGKILL'): Promise<number | string> {
    this.process.kill(signal);
    return this.exited;
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.stop();
  }
}

/** Resolves once the pod listens and has sent a report, ready or not. */
export async function startPod(options: PodOptions, dir?: string): Promise<Pod> {
  const { name = 'pod-0', workload, settings } = options;
  dir ??= await createPodDir();
  const tlsDir = join(dir, 'tls');
  await mkdir(tlsDir);
  for (const file of Object.values(TLS_FILES)) await writeFile(join(tlsDir, file), certificates[file]!);
  const config: PodConfig = {
    clusterName: 'test',
    host: '127.0.0.1',
    ports: { ...PORTS[workload.kind], ...options.ports },
    tlsDir,
    workload,
    settings,
    sizes: { handlers: 30, ioThreads: 1, workers: workload.kind === 'RpcCluster' ? 1 : 0, ...options.sizes },
  };
  await writeFile(join(dir, 'pod.json'), JSON.stringify(config));

  const pod = new Pod(name, dir, options);
  await pod.connect().catch(async (error: unknown) => {
    await pod.stop();
    throw error;
  });
  return pod;
}

export interface RpcPodOptions extends Omit<PodOptions, 'workload' | 'settings'> {
  readonly scheduler?: Partial<SchedulerSettings>;
  readonly methods?: RpcSettings['methods'];
  readonly workload?: Partial<RpcWorkload>;
  /** Written beside the module. The folders `tokens` and `server-tls` are mounted as those Secrets. */
  readonly files?: Record<string, string>;
}

export function rpcSettings({ scheduler, methods = {} }: RpcPodOptions = {}): RpcSettings {
  return { kind: 'RpcCluster', scheduler: { ...DEFAULT_SCHEDULER, ...scheduler }, methods };
}

/** Resolves once the module has loaded, or has failed to. */
export async function startRpcPod(source: string, options: RpcPodOptions = {}): Promise<Pod> {
  const dir = await createPodDir();
  const modulePath = join(dir, 'module.mjs');
  const files = Object.entries({ 'module.mjs': source, ...options.files }).map(
    ([name, text]) => [join(dir, name), text] as const,
  );
  for (const [path, text] of files) {
    await mkdir(dirname(path), { recursive: true });
    await writeFile(path, text);
  }
  const folder = (name: string) => (existsSync(join(dir, name)) ? join(dir, name) : undefined);
  const protoPaths = files.map(([path]) => path).filter((path) => path.endsWith('.proto'));
  const mounts = { protoPaths, tokensDir: folder('tokens'), serverTlsDir: folder('server-tls') };
  const workload = { kind: 'RpcCluster', modulePath, ...mounts, ...options.workload } as const;
  const pod = await startPod({ ...options, workload, settings: rpcSettings(options) }, dir);
  await pod.until(() => pod.report?.ready || pod.report?.problem, 'loaded its module');
  return pod;
}

function createPodDir(): Promise<string> {
  return mkdtemp(join(tmpdir(), 'sluice-pod-'));
}

/** A self-signed certificate for 127.0.0.1, and for any other names given. */
export async function serverCertificate(...dnsNames: string[]) {
  const names = ['IP:127.0.0.1', 'DNS:localhost', ...dnsNames.map((name) => `DNS:${name}`)].join();
  const request =
    'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout - -subj /CN=test -days 2 -addext';
  const { stdout } = await promisify(execFile)('openssl', [...request.split(' '), `subjectAltName=${names}`]);
  const [key, cert] = stdout.split(/(?=-----BEGIN CERTIFICATE)/) as [string, string];
  return { key, cert };
}
