import { type ChildProcess, fork } from 'node:child_process';
import type { Readable } from 'node:stream';
import { backoffMs } from '../../runtime/control/backoff.ts';
import { Listening, POD_ENV, type Ports } from '../../runtime/control/pod-config.ts';
import type { Problem } from '../../runtime/control/report.ts';
import { messageOf } from '../platform/errors.ts';
import { splitLines } from '../platform/logs.ts';
import { pause } from '../platform/pause.ts';
import { LOOPBACK } from './forwarder.ts';

const POD_MAIN = new URL('../../runtime/main.js', import.meta.url);
const RESTART = { firstMs: 100, maxMs: 10_000 };
/** A process that became ready and ran for this long does not count as a failure to start. */
const STEADY_AFTER_MS = 2000;
const FAILURES_IN_A_CRASH_LOOP = 3;
/** A member that is stopped with a signal gets the same time to drain as on Kubernetes. */
const STOP_GRACE_MS = { draining: 30_000, abrupt: 7000 };
const PROBE = { whileUnreadyMs: 50, whileReadyMs: 1000, timeoutMs: 3000 };
/** This is the number that pino gives the level. */
const WARN_LEVEL = 40;
const LAST_OUTPUT_LENGTH = 1000;

/** A member's process starts with these values. */
export interface Launch {
  readonly configPath: string;
  readonly env: Readonly<NodeJS.ProcessEnv>;
  readonly execArgv: string[];
  readonly revision: string;
}

export interface MemberListener {
  /** This is called each time that the process starts. */
  launch(): Promise<Launch>;
  listening(ports: Ports): void;
  changed(): void;
  output(line: string): void;
}

/** Does for one child process what a kubelet does for a pod: starts it, probes it and restarts it. */
export class MemberProcess {
  readonly name: string;
  /** The ports are undefined until the process listens. */
  ports: Ports | undefined;
  ready = false;
  revision: string;
  /** This is true once the present process has been told to end. */
  isLeaving = false;
  problem: Problem | undefined;

  readonly #listener: MemberListener;
  readonly #stopping = new AbortController();
  readonly #stopped: Promise<void>;
  #child: ChildProcess | undefined;
  #lastOutput = '';

  constructor(name: string, revision: string, listener: MemberListener) {
    this.name = name;
    this.revision = revision;
    this.#listener = listener;
    this.#stopped = this.#keepRunning();
  }

  restart(): void {
    if (!this.isLeaving) this.#child?.kill('SIGTERM');
    this.isLeaving = true;
  }

  /**
   * Stops the member. Without the signal it waits for no client and no successor, since no operator may be left to
   * elect one.
   */
  async stop(signal?: 'SIGTERM'): Promise<void> {
    this.#stopping.abort();
    if (signal) this.restart();
    else if (this.#child?.connected) this.#child.disconnect();
    const kill = setTimeout(
      () => this.#child?.kill('SIGKILL'),
      STOP_GRACE_MS[signal ? 'draining' : 'abrupt'],
    );
    await this.#stopped;
    clearTimeout(kill);
  }

  async #keepRunning(): Promise<void> {
    const { signal } = this.#stopping;
    let failures = 0;
    while (!signal.aborted) {
      const startedAt = performance.now();
      const ending = await this.#runOnce().catch((error: unknown) => `could not start: ${messageOf(error)}`);
      if (signal.aborted) return;
      const wasSteady = this.ready && performance.now() - startedAt >= STEADY_AFTER_MS;
      failures = wasSteady || this.#child?.exitCode === 0 ? 1 : failures + 1;
      if (failures >= FAILURES_IN_A_CRASH_LOOP) {
        const message = `its process ${ending}, and keeps failing. ${this.#lastOutput}`.trim();
        this.problem = { reason: 'CrashLoopBackOff', message };
      }
      this.ports = undefined;
      this.ready = false;
      const msg = `the process ${ending}; starting it again`;
      this.#listener.output(JSON.stringify({ level: WARN_LEVEL, time: Date.now(), msg }));
      this.#listener.changed();
      await pause(backoffMs(RESTART, failures), signal);
    }
  }

  /** Runs the process once, and resolves to a clause that says how it ended. */
  async #runOnce(): Promise<string> {
    const { configPath, env, execArgv, revision } = await this.#listener.launch();
    if (this.#stopping.signal.aborted) return 'was stopped';
    this.revision = revision;
    this.isLeaving = false;
    const child = fork(POD_MAIN, {
      env: { ...env, [POD_ENV.configPath]: configPath, [POD_ENV.memberName]: this.name },
      execArgv,
      stdio: ['ignore', 'pipe', 'pipe', 'ipc'],
      // A detached process does not get the terminal's Ctrl-C. It still exits with this one, when its IPC channel
      // closes.
      detached: true,
    });
    this.#child = child;
    this.#lastOutput = '';
    for (const stream of [child.stdout, child.stderr]) if (stream) void this.#relay(stream);

    const running = new AbortController();
    child.once('message', (message) => {
      this.ports = Listening.safeParse(message).data?.ports;
      if (this.ports) this.#listener.listening(this.ports);
      this.#listener.changed();
      void this.#probe(running.signal);
    });
    const ending = await new Promise<string>((resolve) => {
      child.on('error', (error) => resolve(`could not start: ${error.message}`));
      child.on('exit', (code, signal) =>
        resolve(signal ? `was killed by ${signal}` : `exited with code ${code}`),
      );
    });
    running.abort();
    endGroup(child);
    return ending;
  }

  async #probe(signal: AbortSignal): Promise<void> {
    const url = `http://${LOOPBACK}:${this.ports?.probes}/readyz`;
    while (!signal.aborted) {
      const ready = await fetch(url, { signal: AbortSignal.timeout(PROBE.timeoutMs) })
        .then((response) => response.bytes().then(() => response.ok))
        .catch(() => false);
      if (signal.aborted) return;
      if (ready !== this.ready) {
        this.ready = ready;
        if (ready) this.problem = undefined;
        this.#listener.changed();
      }
      await pause(ready ? PROBE.whileReadyMs : PROBE.whileUnreadyMs, signal);
    }
  }

  async #relay(stream: Readable): Promise<void> {
    for await (const line of splitLines(stream.setEncoding('utf8'))) {
      this.#lastOutput = `${this.#lastOutput}${line}\n`.slice(-LAST_OUTPUT_LENGTH);
      this.#listener.output(line);
    }
  }
}

/**
 * Kills the member's process group, as the end of a container would. A worker process that spins cannot notice that its
 * pod has gone.
 */
function endGroup({ pid }: ChildProcess): void {
  try {
    if (pid) process.kill(-pid, 'SIGKILL');
  } catch {
    // The group had no process left.
  }
}
