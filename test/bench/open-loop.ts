// Calls arrive at random at a set rate whatever the server does, and each is timed from when it was due.
import { once } from 'node:events';
import http from 'node:http';
import https from 'node:https';
import { setTimeout } from 'node:timers/promises';
import { WebSocket } from 'ws';

export interface Traffic {
  readonly method: string;
  readonly params?: unknown;
  readonly perSecond: number;
  readonly deadlineMs: number;
  /** False keeps the deadline from the server, as most plain clients do. */
  readonly tellsDeadline?: boolean;
  /** Over HTTP, this sends each call as a batch, which an IO thread must parse whole. */
  readonly isBatch?: boolean;
}

export interface Sample {
  readonly method: string;
  /** Since the load began. */
  readonly dueMs: number;
  /** Infinity if it failed, or had no answer by its deadline. */
  latencyMs: number;
}

/** It calls `succeeded` if and when the call does. */
export type Send = (traffic: Traffic, succeeded: () => void) => void;

/** `trafficAt` may change with time. Resolves once every call has been answered or has passed its deadline. */
export async function arrive(
  send: Send,
  durationMs: number,
  trafficAt: (elapsedMs: number) => readonly Traffic[],
  signal?: AbortSignal,
) {
  const samples: Sample[] = [];
  const startedAt = performance.now();
  const elapsedMs = () => performance.now() - startedAt;
  let lastDeadlineMs = 0;
  for (let dueMs = 0; dueMs < durationMs && !signal?.aborted;) {
    const mix = trafficAt(dueMs);
    const total = mix.reduce((sum, { perSecond }) => sum + perSecond, 0);
    let draw = Math.random() * total;
    const traffic = mix.find(({ perSecond }) => (draw -= perSecond) <= 0)!;
    while (elapsedMs() < dueMs) await setTimeout(Math.max(1, dueMs - elapsedMs()));
    const sample = { method: traffic.method, dueMs, latencyMs: Infinity };
    samples.push(sample);
    send(traffic, () => {
      if (elapsedMs() - sample.dueMs <= traffic.deadlineMs) sample.latencyMs = elapsedMs() - sample.dueMs;
    });
    lastDeadlineMs = Math.max(lastDeadlineMs, dueMs + traffic.deadlineMs);
    dueMs += (-Math.log(1 - Math.random()) * 1000) / total;
  }
  if (!signal?.aborted) await setTimeout(Math.max(1, lastDeadlineMs - elapsedMs()));
  return samples;
}

export async function overWebSocket(url: string) {
  const socket = new WebSocket(url, { perMessageDeflate: false });
  await once(socket, 'open');
  const waiting = new Map<number, () => void>();
  let id = 0;
  socket
    .on('error', () => undefined)
    .on('message', (data: Buffer) => {
      const answer = JSON.parse(data.toString());
      if (!answer.error) waiting.get(answer.id)!();
      waiting.delete(answer.id);
    });
  const send: Send = ({ method, params, deadlineMs, tellsDeadline = true }, succeeded) => {
    const meta = tellsDeadline ? { timeoutMs: deadlineMs } : undefined;
    waiting.set(++id, succeeded);
    socket.send(JSON.stringify({ jsonrpc: '2.0', id, method, params, meta }));
  };
  return { send, socket, [Symbol.dispose]: () => socket.terminate() };
}

/** Node's own client, on kept-alive connections. A call that finds them all busy fails. */
export function overHttp(url: string, ca?: string, maxSockets = 64) {
  const { Agent, request } = ca ? https : http;
  const agent = new Agent({ keepAlive: true, maxSockets, ca });
  const bodies = new WeakMap<Traffic, Buffer>();
  let open = 0;
  const send: Send = (traffic, succeeded) => {
    if (open === maxSockets) return;
    const { method, params, isBatch } = traffic;
    const call = { jsonrpc: '2.0', id: 1, method, params };
    const body = bodies.getOrInsertComputed(traffic, () =>
      Buffer.from(JSON.stringify(isBatch ? [call] : call)),
    );
    open++;
    request(url, { method: 'POST', agent }, (response) =>
      response.on('data', (chunk: Buffer) => chunk.includes('"result"') && succeeded()),
    )
      .on('error', () => undefined)
      .on('close', () => open--)
      .end(body);
  };
  return { send, [Symbol.dispose]: () => agent.destroy() };
}

export async function offer(
  url: string,
  durationMs: number,
  trafficAt: (elapsedMs: number) => readonly Traffic[],
) {
  using client = await overWebSocket(url);
  return await arrive(client.send, durationMs, trafficAt);
}

/** Calls a second that succeeded within their deadline, of those that were due in the span. */
export function goodput(samples: readonly Sample[], fromMs: number, toMs: number) {
  const good = samples.filter(
    ({ dueMs, latencyMs }) => dueMs >= fromMs && dueMs < toMs && latencyMs < Infinity,
  );
  return (good.length * 1000) / (toMs - fromMs);
}

export function percentile(values: readonly number[], share: number) {
  return (
    values.toSorted((a, b) => a - b)[Math.min(values.length - 1, Math.floor(values.length * share))] ?? NaN
  );
}
