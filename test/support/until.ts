import { setTimeout } from 'node:timers/promises';

/** Resolves to the first truthy value of `condition`. For code that also runs outside vitest. */
export async function until<Value>(condition: () => Value | Promise<Value>, limitMs = 30_000) {
  for (const limit = AbortSignal.timeout(limitMs); !limit.aborted; await setTimeout(10)) {
    const value = await condition();
    if (value) return value;
  }
  throw new Error(`after ${limitMs} ms, still not ${String(condition)}`);
}
