import { once } from 'node:events';
import { type AddressInfo, createServer, type Server } from 'node:net';
import { setTimeout } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import type { Logger } from 'pino';
import { isHistoryCommand } from '../control/history.ts';
import { HistoryStore } from '../control/history-store.ts';
import type { Command, Directive } from '../control/messages.ts';
import type { Listener, PodConfig, Ports } from '../control/pod-config.ts';
import type { Problem, Report } from '../control/report.ts';
import type { Pin } from '../control/settings.ts';
import type { CoreSample, ShutdownStep, ThreadEvent } from '../io-thread/messages.ts';
import { openMemberTls } from '../io/member-tls.ts';
import { readLimits } from '../metrics/cgroup.ts';
import { Censuses } from './censuses.ts';
import { Children } from './children.ts';
import { ControlServer } from './control-server.ts';
import { PendingHappenings } from './happenings.ts';
import { IoPool } from './io-pool.ts';
import { Observer } from './observer.ts';
import { createProbeServer } from './probes.ts';
import { Scrapes } from './scrapes.ts';

/** The steps of a shutdown together fit in Kubernetes' default grace period of 30 s. */
const STEP_LIMITS_MS: Record<ShutdownStep, number> = { leave: 5000, drain: 15_000, stop: 6000 };
/**
 * Warnings are rate-limited, because a service in trouble repeats itself and each warning is a write to the API server.
 */
const WARNING_WINDOW_MS = 60_000;
const MAX_RECENT_WARNINGS = 8;
/** The core's thread samples every second, so after this much silence it is stuck. */
const STUCK_AFTER_MS = 30_000;
const ACCEPT_BACKLOG = 4096;
const KEEP_ALIVE_DELAY_MS = 30_000;
const CLIENT_LISTENERS = ['http', 'grpc', 'nameService', 'remoting', 'external', 'messaging'] as const;

export interface SupervisorContext {
  readonly memberName: string;
  readonly log: Logger;
  /** Ends the pod, which cannot go on. */
  readonly fail: (error: Error, what: string) => void;
}

/**
 * The supervisor runs on the main thread. It reads no client's bytes and runs no user code, so no load can starve what
 * it answers.
 */
export class Supervisor {
  readonly #log: Logger;
  readonly #pool: IoPool;
  readonly #control: ControlServer;
  readonly #observer = new Observer();
  readonly #censuses = new Censuses(
    () => this.#pool.config.settings,
    () => (this.#report?.ready ? this.#askCore({ name: 'census' }) : Promise.resolve()),
  );
  readonly #scrapes = new Scrapes(this.#observer.metrics, this.#censuses, () =>
    this.#pool.core.send({ type: 'collect' }),
  );
  readonly #history = new HistoryStore();
  readonly #happenings = new PendingHappenings();
  readonly #servers = new Map<Listener, Server>();
  #report: Report | undefined;
  #reportedAt = performance.now();
  readonly #children = new Children((command) => this.#pool.core.send(command));
  /** The core has yet to answer these commands. */
  readonly #commands = new Map<number, PromiseWithResolvers<unknown>>();
  readonly #fail: SupervisorContext['fail'];
  #nextCommandId = 0;
  #recentWarnings: number[] = [];
  #pin: Pin | undefined;
  #stopped: Promise<void> | undefined;
  #phase: 'starting' | 'serving' | 'shutting down' = 'starting';

  constructor(config: PodConfig, { memberName, log, fail }: SupervisorContext) {
    this.#log = log;
    this.#fail = fail;
    this.#control = new ControlServer({
      memberName,
      log,
      applyDirective: (it) => this.#applyDirective(it),
      perform: (it) => this.#perform(it),
    });
    this.#pool = new IoPool(config, {
      memberName,
      log,
      limits: () => readLimits(this.#observer.cgroup),
      onEvent: (event) => this.#onEvent(event),
      coreLost: (error) => fail(error, 'IO thread 0 failed, and the pod cannot run without it'),
    });
  }

  /** Probes and the operator are answered first, since a broker may take a while to recover its log. */
  async start(): Promise<Ports> {
    const probes = createProbeServer({
      allowedHosts: this.#pool.config.allowedHosts,
      metrics: () => this.#scrapes.scrape(),
      whyUnhealthy: () => this.#whyUnhealthy(),
      whyUnready: () => this.#whyUnready(),
    });
    await this.#listen('probes', probes);
    const memberTls = await openMemberTls(this.#pool.config.tlsDir, this.#log);
    memberTls((tls) => this.#control.server.setSecureContext(tls));
    await this.#listen('control', this.#control.server);
    await this.#pool.started;
    for (const name of [...CLIENT_LISTENERS, 'replication'] as const)
      await this.#listen(name, this.#createAcceptor(name));
    if (this.#phase === 'starting') this.#enter('serving');
    return Object.fromEntries(this.#servers.keys().map((name) => [name, this.#portOf(name)]));
  }

  async shutDown(): Promise<void> {
    this.#enter('shutting down');
    await this.#withinLimit('leave', this.#pool.core.shutDown('leave'));
    for (const name of CLIENT_LISTENERS) this.#servers.get(name)?.close();
    await this.#withinLimit('drain', this.#pool.drain());
    await this.stop();
  }

  /**
   * This is the last step of a shutdown, in which a broker flushes. Called alone, it waits for no client and no
   * replica.
   */
  stop(): Promise<void> {
    this.#stopped ??= this.#withinLimit('stop', this.#pool.core.shutDown('stop'));
    return this.#stopped;
  }

  async #withinLimit(step: ShutdownStep, finished: Promise<void>): Promise<void> {
    const limitMs = STEP_LIMITS_MS[step];
    const isLate = await Promise.race([finished, setTimeout(limitMs, true)]);
    if (isLate) this.#log.warn({ step, limitMs }, 'gave up waiting for a step of the shutdown');
  }

  #createAcceptor(name: Listener): Server {
    // Only a socket that nothing has read from can move to another thread.
    const options = { noDelay: true, keepAlive: true, keepAliveInitialDelay: KEEP_ALIVE_DELAY_MS };
    return createServer({ ...options, pauseOnConnect: true }, (socket) => this.#pool.handOver(socket, name));
  }

  async #listen(name: Listener, server: Server): Promise<void> {
    const { host, ports } = this.#pool.config;
    if (ports[name] === undefined) return;
    await once(server.listen({ host, port: ports[name], backlog: ACCEPT_BACKLOG }), 'listening');
    server.on('error', (err) => this.#log.error({ listener: name, err }, 'could not accept a connection'));
    this.#servers.set(name, server);
  }

  #portOf(name: Listener): number | undefined {
    return (this.#servers.get(name)?.address() as AddressInfo | null | undefined)?.port;
  }

  #perform(command: Command): Promise<unknown> {
    if (command.name === 'inspect') return Promise.resolve(this.#observer.inspection);
    if (isHistoryCommand(command)) return Promise.resolve(this.#history.perform(command));
    if (command.name === 'restart')
      return Promise.resolve(void setImmediate(() => process.kill(process.pid, 'SIGTERM')));
    if (command.name === 'crash') this.#fail(new Error('sluice drill asked for it'), 'ending at once');
    if (command.name === 'pin') {
      // The new pin must be later than the one that it replaces, whatever this node's clock says.
      this.#pin = { sizes: command.sizes, atMs: Math.max(Date.now(), (this.#pin?.atMs ?? 0) + 1) };
      return Promise.resolve(this.#publishChange());
    }
    // A census takes the counts since the last one, which would then be missing from the metrics.
    if (command.name === 'census') return Promise.reject(new Error('read /metrics instead'));
    return this.#askCore(command);
  }

  #askCore(command: Command): Promise<unknown> {
    const id = this.#nextCommandId++;
    const answer = Promise.withResolvers<unknown>();
    this.#commands.set(id, answer);
    this.#pool.core.send({ type: 'command', id, command });
    return answer.promise.finally(() => this.#commands.delete(id));
  }

  #applyDirective(directive: Exclude<Directive, { type: 'command' }>): void {
    if (directive.type === 'resize' && (directive.pin?.atMs ?? 0) > (this.#pin?.atMs ?? 0))
      this.#pin = directive.pin;
    if (directive.type === 'resize') this.#observer.metrics.setReplicasNeeded(directive.replicasNeeded);
    const { settings, sizes } = this.#pool.config;
    if (directive.type === 'record') {
      this.#pool.core.send(directive);
    } else if (directive.type === 'configure') {
      if (directive.settings.kind !== settings.kind)
        throw new Error(`this pod is a member of a ${settings.kind}, not of a ${directive.settings.kind}`);
      if (isDeepStrictEqual(directive.settings, settings)) return;
      this.#log.info('the settings changed');
      this.#pool.configure(directive.settings);
    } else if (!isDeepStrictEqual(directive.sizes, sizes)) {
      this.#log.info({ from: sizes, to: directive.sizes }, 'resizing');
      this.#pool.resize(directive.sizes);
    }
  }

  #onEvent(event: ThreadEvent): void {
    switch (event.type) {
      case 'replica':
        return this.#control.publish(event);
      case 'threadSample':
        this.#happenings.addSlowCalls(event.sample.slowCalls.slowest);
        return this.#observer.addThreadSample(event.sample);
      case 'coreSample':
        return this.#reportOn(event.sample);
      case 'metrics':
        return this.#scrapes.userMetrics.add(event.metrics);
      case 'collected':
        return this.#scrapes.noteCollected();
      case 'event':
        this.#happenings.addEvent(event.event);
        return this.#publishChange();
      case 'warning':
        return this.#warn(event.warning);
      case 'answer':
        if (event.failure === undefined) return this.#commands.get(event.id)?.resolve(event.result);
        return this.#commands.get(event.id)?.reject(new Error(event.failure));
      case 'spawn':
        return this.#children.spawn(event.id, event.args);
      case 'kill':
        return this.#children.kill(event.id);
      default:
        return undefined;
    }
  }

  #warn(warning: Problem): void {
    const now = performance.now();
    this.#log.warn({ reason: warning.reason }, warning.message);
    this.#recentWarnings = this.#recentWarnings.filter((at) => now - at < WARNING_WINDOW_MS);
    if (this.#recentWarnings.length >= MAX_RECENT_WARNINGS) return;
    this.#recentWarnings.push(now);
    this.#control.publish({ type: 'warning', warning });
  }

  #reportOn(sample: CoreSample): void {
    const clientPorts = CLIENT_LISTENERS.flatMap((name) => this.#portOf(name) ?? []);
    this.#reportedAt = performance.now();
    this.#report = this.#observer.report(sample, this.#pool, clientPorts);
    this.#publish(this.#report);
  }

  #enter(phase: 'serving' | 'shutting down'): void {
    this.#phase = phase;
    this.#publishChange();
  }

  /**
   * Publishes a change of readiness or of the pin, or an event. The window has no length, because the last one has
   * been reported already.
   */
  #publishChange(): void {
    if (this.#report) this.#publish({ ...this.#report, windowMs: 0 });
  }

  #publish(report: Report): void {
    this.#control.publish({
      type: 'report',
      report: { ...report, pin: this.#pin, ready: !this.#whyUnready() },
      happenings: this.#happenings.take(),
    });
  }

  #whyUnready(): string | undefined {
    if (this.#phase !== 'serving') return this.#phase;
    // A probe shows only the reason, because anyone may read it and the message may quote the module's source.
    return this.#report?.ready ? undefined : (this.#report?.problem?.reason ?? 'not ready');
  }

  #whyUnhealthy(): string | undefined {
    const isStuck = this.#report && performance.now() - this.#reportedAt > STUCK_AFTER_MS;
    return isStuck ? `IO thread 0 has been silent for over ${STUCK_AFTER_MS / 1000} s` : undefined;
  }
}
