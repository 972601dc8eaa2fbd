import { spawnSync } from 'node:child_process';
import { copyFileSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join, relative } from 'node:path';
import { beforeAll, expect, test } from 'vitest';

// A later override of a lint rule replaces an earlier one in silence, so each rule is tried on a planted violation.
const ROOT = join(import.meta.dirname, '../..');
const FORBIDDEN_IMPORTS = {
  'operator/api': ['operator/platform'],
  'operator/cli': ['runtime/rpc/core'],
  'operator/control': ['operator/controllers', 'operator/kubernetes'],
  'operator/controllers': ['operator/local', 'runtime/io', '@kubernetes/client-node'],
  'operator/failover': ['operator/controllers', 'operator/control'],
  'operator/kubernetes': ['operator/controllers'],
  'operator/kubernetes/objects': ['operator/kubernetes'],
  'operator/local': ['operator/cli'],
  'operator/manifests': ['operator/local'],
  'operator/platform': ['operator/control'],
  'operator/tuning': ['operator/api'],
  'runtime/supervisor': ['runtime/rpc', 'operator/api'],
  'runtime/io-thread': ['runtime/supervisor', 'runtime/broker/core'],
  'runtime/client': ['runtime/rpc/front'],
  'runtime/testing': ['runtime/supervisor'],
  'runtime/tracing': ['runtime/rpc/model'],
  'runtime/rpc/telemetry': ['runtime/rpc/runner'],
  'runtime/rpc/typescript': ['runtime/rpc/runner'],
  'runtime/rpc/profiling': ['runtime/rpc/core'],
  'runtime/service': ['runtime/rpc/model'],
  'runtime/rocketmq': ['runtime/broker/model'],
  'runtime/grpc': ['runtime/rocketmq', 'runtime/rpc/model'],
  'runtime/io': ['runtime/rpc', 'runtime/broker', 'runtime/io-thread'],
  'runtime/scheduler': ['runtime/io', 'node:http'],
  'runtime/metrics': ['runtime/scheduler'],
  'runtime/control': ['runtime/metrics'],
  'runtime/logging': ['runtime/control'],
  'runtime/rpc': ['runtime/broker'],
  'runtime/rpc/core': ['runtime/rpc', 'runtime/broker/model'],
  'runtime/rpc/messaging': ['runtime/broker/grpc', 'runtime/rpc/core'],
  'runtime/rpc/runner': ['runtime/rpc/core'],
  'runtime/rpc/workers': ['runtime/rpc/runner'],
  'runtime/rpc/grpc': ['runtime/rpc/runner'],
  'runtime/rpc/front': ['runtime/rpc/grpc'],
  'runtime/rpc/model': ['runtime/rpc/front'],
  'runtime/broker': ['runtime/rpc/model'],
  'runtime/broker/grpc': ['runtime/broker/features', 'runtime/broker/master', 'runtime/rpc/grpc'],
  'runtime/broker/remoting': ['runtime/broker/filter', 'runtime/broker/grpc'],
  'runtime/broker/core': ['runtime/broker/remoting', 'node:net', 'node:timers/promises'],
  'runtime/broker/admin': ['runtime/broker/core', 'node:fs'],
  'runtime/broker/master': ['runtime/broker/admin', 'node:fs/promises'],
  'runtime/broker/features': ['runtime/broker/master', 'runtime/broker/store', 'node:perf_hooks'],
  'runtime/broker/filter': ['runtime/broker/features'],
  'runtime/broker/replication': ['runtime/broker/features'],
  'runtime/broker/store': ['runtime/broker/replication'],
  'runtime/broker/state': ['runtime/broker/store', 'node:fs'],
  'runtime/broker/index': ['runtime/broker/state'],
  'runtime/broker/storage': ['runtime/broker/index'],
  'runtime/broker/model': ['runtime/broker/state', 'node:os'],
};
const IMPURE = [
  ['export const it = Date.now();', 'no-restricted-properties'],
  ['export const it = Math.random();', 'no-restricted-properties'],
  ['export const it = AbortSignal.timeout(1);', 'no-restricted-properties'],
  ['export const it = performance.now();', 'no-restricted-globals'],
  ['export const it = setTimeout(String);', 'no-restricted-globals'],
  ['export const it = setImmediate(String);', 'no-restricted-globals'],
  ["import { randomUUID } from 'node:crypto'; export const it = randomUUID();", 'no-restricted-imports'],
];
const ASYNCHRONOUS = [
  ['export const it = async () => 1;', 'no-async-await'],
  ['export const it = Promise.resolve();', 'no-restricted-globals'],
  ['export type It = Promise<void>;', 'no-restricted-types'],
];

const inBroker = (folders, planted) =>
  folders.flatMap((name) =>
    planted.map(([code, rule]) => ({ folder: `runtime/broker/${name}`, code, rule })),
  );
const CASES = [
  ...Object.entries(FORBIDDEN_IMPORTS).flatMap(([folder, targets]) =>
    targets.map((target) => {
      const from = /^(operator|runtime)\//.test(target) ? relative(folder, `${target}/any.ts`) : target;
      return { folder, code: `export type { It } from '${from}';`, rule: 'no-restricted-imports' };
    }),
  ),
  ...inBroker(['core', 'master', 'admin', 'features', 'filter', 'state', 'model'], IMPURE),
  ...inBroker(['features', 'filter'], ASYNCHRONOUS),
].map((it, at) => ({ ...it, file: `${it.folder}/planted-${at}.ts` }));
const CYCLE = ['a', 'b'].map((name, at) => ({
  file: `runtime/io/${name}.ts`,
  code: `import type { It as Other } from './${'ba'[at]}.ts'; export type It = Other[];`,
  rule: 'no-cycle',
}));
let diagnostics;

beforeAll(() => {
  const tree = mkdtempSync(join(tmpdir(), 'sluice-lint-'));
  copyFileSync(join(ROOT, '.oxlintrc.json'), join(tree, '.oxlintrc.json'));
  for (const { file, code } of [...CASES, ...CYCLE]) {
    mkdirSync(dirname(join(tree, file)), { recursive: true });
    writeFileSync(join(tree, file), code);
  }
  const oxlint = join(ROOT, 'node_modules/oxlint/bin/oxlint');
  const { stdout } = spawnSync(process.execPath, [oxlint, '--format', 'json'], {
    cwd: tree,
    encoding: 'utf8',
  });
  rmSync(tree, { recursive: true });
  ({ diagnostics } = JSON.parse(stdout));
});

test.each([...CASES, ...CYCLE])('$rule refuses $code in $file', ({ file, rule }) => {
  expect(diagnostics.filter(({ filename }) => filename === file).map(({ code }) => code)).toContainEqual(
    expect.stringContaining(rule),
  );
});
