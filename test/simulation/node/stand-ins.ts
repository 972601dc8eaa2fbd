// Replaces the functions through which the store reaches the world. Code that no simulated process runs gets Node's own.
import { AsyncLocalStorage } from 'node:async_hooks';
import crypto from 'node:crypto';
import { EventEmitter } from 'node:events';
import fs from 'node:fs/promises';
import { syncBuiltinESMExports } from 'node:module';
import net from 'node:net';
import timers from 'node:timers/promises';
import type { NodeProcess } from './node-process.ts';

type StandIn = (process: NodeProcess, ...args: never[]) => unknown;

const running = new AsyncLocalStorage<NodeProcess>();

/** Whatever `work` sets going belongs to the process too. */
export function runAs<Result>(process: NodeProcess, work: () => Result) {
  return running.run(process, work);
}

function replace(owner: object, standIns: Record<string, StandIn>) {
  for (const [name, standIn] of Object.entries(standIns)) {
    const real = Reflect.get(owner, name) as (...args: never[]) => unknown;
    const either = (...args: never[]) => {
      const process = running.getStore();
      return process ? standIn(process, ...args) : real.apply(owner, args);
    };
    Reflect.set(owner, name, Object.defineProperties(either, Object.getOwnPropertyDescriptors(real)));
  }
}

function toFileCall(name: string): StandIn {
  return ({ files }, ...args) => {
    const call = Reflect.get(files, name) as ((...args: never[]) => unknown) | undefined;
    if (!call) throw new Error(`the simulator has no fs.${name}; add it to file-calls.ts`);
    return call.apply(files, args);
  };
}

function emitSoon(process: NodeProcess, event: string, methods: object) {
  const emitter = Object.assign(new EventEmitter(), methods);
  process.soon(() => emitter.emit(event));
  return emitter;
}

const fileCalls = Object.entries(fs).filter(([, value]) => typeof value === 'function');
replace(fs, Object.fromEntries(fileCalls.map(([name]) => [name, toFileCall(name)])));
replace(globalThis, { setImmediate: (process, work: () => void) => process.soon(work) });
replace(timers, {
  setTimeout: (process, ms: number) => new Promise<void>((resolve) => process.after(ms, resolve)),
  setImmediate: (process) => new Promise<void>((resolve) => process.soon(resolve)),
});
replace(performance, { now: (process) => process.monotonicMs() });
replace(crypto, { randomUUID: ({ random }) => random.below(2 ** 32).toString(36) });
// The store's lock is a socket. A simulated machine runs one process at a time, so nobody ever holds it.
replace(net, {
  connect: (process) => emitSoon(process, 'error', { destroy: () => undefined }),
  createServer: (process) => ({
    listen: () => emitSoon(process, 'listening', { [Symbol.asyncDispose]: async () => undefined }),
  }),
});
syncBuiltinESMExports();
