// Python's protobuf judges what handlers see and what their results become. SEED=n plays a failure again.
import { execFile } from 'node:child_process';
import { randomInt } from 'node:crypto';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { EVERY_FIELD } from '../support/every-field.ts';
import { startRpcPod } from '../support/pod.ts';
import { pythonWith } from '../support/python.ts';

const PACKAGES = ['grpcio==1.86.1', 'grpcio-tools==1.86.1', 'protobuf==7.37.1'];
const SEED = process.env.SEED ?? String(randomInt(2 ** 32));
const run = promisify(execFile);

const SOURCE = `
import { RpcError } from 'sluice-operator';

export const echo = (message) => ({ ...message });
export const echoEach = (messages) => messages;
export function fail({ text }) {
  throw new RpcError(9, text);
}
export async function first(messages) {
  for await (const message of messages) return message;
}

function tag(key, value) {
  if (Buffer.isBuffer(this[key])) return { $bytes: this[key].toString('hex') };
  if (typeof value !== 'number') return value;
  const bytes = Buffer.alloc(8);
  bytes.writeDoubleBE(value);
  return { $number: Number.isNaN(value) ? 'NaN' : bytes.toString('hex') };
}
export const show = (message) => ({ text: JSON.stringify(message, tag) });

const UNTAG = new Map(Object.entries({
  $bytes: (hex) => Buffer.from(hex, 'hex'),
  $number: (hex) => (hex === 'NaN' ? NaN : Buffer.from(hex, 'hex').readDoubleBE()),
  $bigint: BigInt,
  $date: (ms) => new Date(ms),
  $map: (entries) => new Map(entries),
}));
function untag(_, value) {
  const [name] = Object.keys(value ?? {});
  return UNTAG.has(name) ? UNTAG.get(name)(value[name]) : value;
}
export const make = ({ text }) => JSON.parse(text, untag);`;

let pod;
let python;
beforeAll(async () => {
  python = await pythonWith(...PACKAGES);
  pod = await startRpcPod(SOURCE, { files: EVERY_FIELD });
});
afterAll(() => pod?.stop());

test.concurrent.each([
  { check: 'echo', count: 334, what: 'an echo keeps every type of field, alone and in a stream' },
  { check: 'show', count: 334, what: 'a handler sees every type of field as the manual says' },
  { check: 'make', count: 334, what: 'Dates, BigInts, Maps and plain data arrive as what they stand for' },
  { check: 'statuses', count: 2, what: 'a status message arrives as it was written' },
  { check: 'early_end', count: 1, what: 'a handler may answer before its request ends' },
])('with Python, $what', async ({ check, count }) => {
  const script = join(import.meta.dirname, 'protobuf/round_trip.py');

  const outcome = await run(python, [script, pod.dir, String(pod.ports.grpc), SEED, check]).then(
    ({ stdout }) => Number(stdout),
    ({ message }) => message,
  );

  expect(outcome, `with SEED=${SEED}`).toBe(count);
});
