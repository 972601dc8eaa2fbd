import { type Pod, type RpcPodOptions, startRpcPod } from './pod.ts';

/** `hold` runs until `release` names its key, so tests decide when calls end instead of timing them. Workers share state in files. */
const SOURCE = `
import { execFileSync } from 'node:child_process';
import { appendFileSync, existsSync, readFileSync, writeFileSync } from 'node:fs';
import { setTimeout } from 'node:timers/promises';
import { threadId } from 'node:worker_threads';

const worker = process.pid + '/' + threadId;
const file = (name) => import.meta.dirname + '/' + name;
const record = (event) => appendFileSync(file('events'), event + ';');
const hoard = [];

export const notAFunction = 1;
export const add = ({ a, b }) => a + b;
export const echo = (params) => params;
export const sleep = ({ ms }) => setTimeout(ms, ms);
export const text = ({ length }) => 'x'.repeat(length);
export const note = ({ event }) => record(event);
export const noted = () => readFileSync(file('events'), { encoding: 'utf8', flag: 'a+' }).split(';').slice(0, -1);
export const ping = () => worker;
export const who = ping;

export async function hold({ key }, { signal }) {
  record('started ' + key);
  signal.onabort = () => record(signal.reason.name + ' ' + key);
  while (!existsSync(file(key))) await setTimeout(5);
  return worker;
}
export const holdBriefly = hold;
export const holdSafely = hold;
export const release = ({ key }) => writeFileSync(file(key), '');

/** Keeps its thread until it is released. */
export function spin({ key = 'never' } = {}) {
  record('spinning');
  while (!existsSync(file(key)));
  return worker;
}
export async function spinLater(params) {
  await setTimeout(1);
  return spin(params);
}
export const spinInCallback = () => new Promise(() => globalThis.setTimeout(spin, 1));
export const block = () => execFileSync('sleep', ['5']);
export const grow = ({ mebibytes }) => hoard.push(Buffer.alloc(mebibytes * 2 ** 20, 1));
export const broadcast = () => new BroadcastChannel('faults').postMessage('now');
export const abort = () => process.abort();
export function throwLater() {
  setImmediate(function background() {
    throw new Error('nobody caught this');
  });
  return new Promise(() => {});
}
export const exitIf = ({ yes }) => yes && process.exit(7);
export function leak() {
  throw Object.assign(new Error('the password is hunter2'), { code: 11000 });
}
export async function decline({ code }) {
  throw Object.assign(new Error('no such order'), { expose: true, code, data: { order: 7 } });
}
export function cyclic() {
  const value = {};
  return Object.assign(value, { value });
}
`;

/** These answer while the default executor is full. After one has, every earlier call on its connection has been scheduled. */
export const CONTROL_METHODS = {
  ping: { priority: 'High' },
  noted: { priority: 'High' },
  release: { priority: 'High' },
} as const;

export function startTestService(options: RpcPodOptions = {}): Promise<Pod> {
  return startRpcPod(SOURCE, { ...options, methods: { ...CONTROL_METHODS, ...options.methods } });
}
