import { createServer, type Server } from 'node:https';
import type { TLSSocket } from 'node:tls';
import type { Logger } from 'pino';
import { type RawData, type VerifyClientCallbackAsync, type WebSocket, WebSocketServer } from 'ws';
import { z } from 'zod';
import {
  type Command,
  CONTROL_PROTOCOL,
  Directive,
  MAX_CONTROL_MESSAGE_BYTES,
  Notice,
  RECORDER_PATH,
} from '../control/messages.ts';
import { TLS_NAMES } from '../control/pod-config.ts';
import { REPORT_INTERVAL_MS } from '../control/report.ts';
import { SILENCE_LIMIT_MS } from '../control/shard.ts';

/**
 * This limits the connections of operators, standbys and the CLI. The oldest makes way, so dead peers cannot lock a
 * live one out.
 */
const MAX_OPERATORS = 16;
const MAX_SOCKETS = 256;
const HANDSHAKE_TIMEOUT_MS = 5000;
const POLICY_VIOLATION = 1008;
const MAX_CLOSE_REASON_BYTES = 123;
const MAX_UNRECORDED_WARNINGS = 64;

/**
 * A new connection gets a notice only while it is this fresh, because a pod whose core is frozen still accepts
 * connections.
 */
const FRESH_FOR_MS: Partial<Record<Notice['type'], number>> = {
  report: 2 * REPORT_INTERVAL_MS,
  replica: SILENCE_LIMIT_MS,
};

export interface ControlContext {
  readonly memberName: string;
  readonly log: Logger;
  /** Applies a directive, or throws to refuse it. */
  readonly applyDirective: (directive: Exclude<Directive, { type: 'command' }>) => void;
  readonly perform: (command: Command) => Promise<unknown>;
}

/** This is the pod's end of the control channel. */
export class ControlServer {
  readonly server: Server;
  readonly #context: ControlContext;
  readonly #operators = new Set<WebSocket>();
  /** This has the last notice of each type, in the order in which a new connection gets them. */
  readonly #latest = new Map<Notice['type'], { text: string; untilMs: number }>();
  readonly #recorders = new WeakSet<WebSocket>();
  /** These warnings came while no operator was there to record them. */
  #unrecorded: string[] = [];

  constructor(context: ControlContext) {
    this.#context = context;
    this.server = createServer(
      {
        requestCert: true,
        rejectUnauthorized: true,
        handshakeTimeout: HANDSHAKE_TIMEOUT_MS,
      },
      (_request, response) => response.writeHead(426, { connection: 'close' }).end(),
    ).setTimeout(HANDSHAKE_TIMEOUT_MS);
    this.server.maxConnections = MAX_SOCKETS;

    const webSockets = new WebSocketServer({
      noServer: true,
      clientTracking: false,
      maxPayload: MAX_CONTROL_MESSAGE_BYTES,
      verifyClient,
      handleProtocols: () => CONTROL_PROTOCOL,
    });
    this.server.on('upgrade', (request, socket, head) =>
      webSockets.handleUpgrade(request, socket, head, (operator) =>
        this.#admit(operator, request.url === RECORDER_PATH),
      ),
    );
    this.publish({
      type: 'hello',
      memberName: context.memberName,
      pid: process.pid,
      startedAt: new Date().toISOString(),
      takesClock: true,
      keepsHistory: true,
    });
  }

  publish(notice: Notice): void {
    const checked = Notice.safeParse(notice);
    if (!checked.success) {
      const problem = z.prettifyError(checked.error);
      return this.#context.log.error({ type: notice.type, problem }, 'a notice broke the control protocol');
    }
    const text = JSON.stringify(checked.data);
    if (notice.type !== 'warning') {
      const untilMs = performance.now() + (FRESH_FOR_MS[notice.type] ?? Infinity);
      // A new connection must not hear of the same happenings again.
      const isOnce = notice.type === 'report' && notice.happenings;
      const repeated = isOnce ? JSON.stringify({ ...checked.data, happenings: undefined }) : text;
      this.#latest.set(notice.type, { text: repeated, untilMs });
    } else if (!this.#operators.values().some((operator) => this.#recorders.has(operator))) {
      this.#unrecorded = [...this.#unrecorded, text].slice(-MAX_UNRECORDED_WARNINGS);
    }
    for (const operator of this.#operators) {
      if (operator.bufferedAmount > MAX_CONTROL_MESSAGE_BYTES) operator.terminate();
      else operator.send(text);
    }
  }

  #admit(operator: WebSocket, isRecorder: boolean): void {
    const [oldest] = this.#operators;
    if (oldest && this.#operators.size >= MAX_OPERATORS) {
      this.#operators.delete(oldest);
      oldest.terminate();
    }
    this.#operators.add(operator);
    operator.on('message', (data) => this.#receive(operator, data));
    operator.on('error', (err) => this.#context.log.warn({ err }, 'a control connection failed'));
    operator.on('close', () => this.#operators.delete(operator));
    for (const { text, untilMs } of this.#latest.values())
      if (performance.now() < untilMs) operator.send(text);
    if (!isRecorder) return;
    this.#recorders.add(operator);
    for (const text of this.#unrecorded.splice(0)) operator.send(text);
  }

  async #answer(operator: WebSocket, id: number, command: Command): Promise<void> {
    const encode = (answer: { result: unknown } | { failure: string }): string =>
      JSON.stringify({ type: 'answer', id, ...answer } satisfies Notice);
    const text = await this.#context.perform(command).then(
      (result) => encode({ result }),
      (error: Error) => encode({ failure: error.message }),
    );
    const fits = Buffer.byteLength(text) <= MAX_CONTROL_MESSAGE_BYTES;
    operator.send(
      fits
        ? text
        : encode({ failure: `it was done, but the answer is over ${MAX_CONTROL_MESSAGE_BYTES} bytes` }),
    );
  }

  #receive(operator: WebSocket, data: RawData): void {
    if (operator.readyState !== operator.OPEN) return;
    try {
      const directive = Directive.parse(JSON.parse((data as Buffer).toString()));
      if (directive.type === 'command') void this.#answer(operator, directive.id, directive.command);
      else this.#context.applyDirective(directive);
    } catch (error) {
      const problem = error instanceof z.ZodError ? z.prettifyError(error) : (error as Error).message;
      this.#context.log.warn({ problem }, 'refused a directive');
      // The reason is reduced to printable ASCII, so that its length in characters is its length in bytes.
      const reason = problem.replaceAll(/[^ -~]+/g, ' ').trim();
      operator.close(POLICY_VIOLATION, reason.slice(0, MAX_CLOSE_REASON_BYTES));
    }
  }
}

const verifyClient: VerifyClientCallbackAsync = ({ req }, answer) => {
  const name = (req.socket as TLSSocket).getPeerCertificate().subject?.CN;
  if (name !== TLS_NAMES.operator) return answer(false, 403, 'Only the operator may direct a pod');
  const offered = req.headers['sec-websocket-protocol']?.split(/\s*,\s*/) ?? [];
  if (!offered.includes(CONTROL_PROTOCOL)) return answer(false, 400, `This pod speaks ${CONTROL_PROTOCOL}`);
  answer(true);
};
