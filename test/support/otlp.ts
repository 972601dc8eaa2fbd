import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { promisify } from 'node:util';
import { freePort } from './rocketmq.ts';

const PROGRAM = join(import.meta.dirname, '../../build/otlp-receiver');
const KINDS = ['', 'internal', 'server', 'client', 'producer', 'consumer'];

const toObject = (attributes = []) =>
  Object.fromEntries(attributes.map(({ key, value }) => [key, Object.values(value)[0]]));

/** Runs the OpenTelemetry Collector's OTLP receiver, and gathers the spans that it accepts. */
export async function startOtlpReceiver({ keepsSpans = true } = {}) {
  await promisify(execFile)('go', ['build', '-o', PROGRAM, '.'], {
    cwd: join(import.meta.dirname, '../clients/otlp'),
  });
  const [grpc, http] = [`127.0.0.1:${await freePort()}`, `127.0.0.1:${await freePort()}`];
  const child = spawn(PROGRAM, [grpc, http], { stdio: ['pipe', 'pipe', 'inherit'] });
  const lines = createInterface(child.stdout);
  const spans = [];
  await once(lines, 'line');
  if (!keepsSpans) lines.close();
  child.stdout.resume();
  lines.on('line', (line) => {
    for (const { resource, scopeSpans } of JSON.parse(line).resourceSpans)
      for (const span of scopeSpans.flatMap((it) => it.spans))
        spans.push({
          ...span,
          kind: KINDS[span.kind],
          service: toObject(resource.attributes)['service.name'],
          attributes: toObject(span.attributes),
          ms: Number(BigInt(span.endTimeUnixNano) - BigInt(span.startTimeUnixNano)) / 1e6,
        });
  });
  const draw = (parentId, indent) =>
    spans
      .filter(({ parentSpanId }) => parentSpanId === parentId)
      .map((it) => [`${indent}${it.service} ${it.kind} ${it.name}`, ...draw(it.spanId, `${indent}  `)])
      .sort((a, b) => a[0].localeCompare(b[0]))
      .flat();
  return {
    spans,
    endpoints: { grpc: `http://${grpc}`, http: `http://${http}` },
    /** Returns a line for each descendant of a span. Siblings are in the order of the alphabet. */
    treeUnder: (spanId) => draw(spanId, ''),
    async [Symbol.asyncDispose]() {
      child.stdin.end();
      await once(child, 'exit');
    },
  };
}
