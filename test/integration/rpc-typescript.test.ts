import { mkdir, mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { afterAll, expect, test } from 'vitest';
import { startRpcPod } from '../support/pod.ts';
import { post, request } from '../support/rpc-client.ts';

const scratch = await mkdtemp(join(tmpdir(), 'sluice-typescript-'));
afterAll(() => rm(scratch, { recursive: true }));

/** The first file is the module. */
async function start(files) {
  const dir = await mkdtemp(join(scratch, 'project-'));
  for (const [name, text] of Object.entries(files)) {
    await mkdir(dirname(join(dir, name)), { recursive: true });
    await writeFile(join(dir, name), typeof text === 'string' ? text : JSON.stringify(text));
  }
  return startRpcPod('', { workload: { modulePath: join(dir, Object.keys(files)[0]) } });
}

async function run(pod, method = 'run') {
  expect(pod.report.problem).toBeUndefined();
  return (await (await post(pod, request(method))).json()).result;
}

test('a CommonJS project with legacy decorators, their metadata and paths runs as tsc would build it', async () => {
  await using pod = await start({
    'src/main.ts': `import ${JSON.stringify(import.meta.resolve('reflect-metadata').slice('file://'.length))};
      import { basename } from 'node:path';
      import { Shape, Colour } from '@lib/shapes';
      import settings from './settings.json';
      import legacy = require('./legacy');
      const marked = (target: Function) => {};
      class Store {}
      @marked
      class Shop {
        // With an old target, a field with no value is not defined.
        late: string;
        constructor(private readonly store: Store, public colour: Colour = Colour.Red) {}
      }
      export function run(): Shape {
        const types = Reflect.getMetadata('design:paramtypes', Shop).map((it: Function) => it.name);
        const fields = Object.keys(new Shop(new Store()));
        return [types[0], fields, basename(__dirname), settings.size, legacy.value, __filename in require.cache];
      }`,
    'src/lib/shapes/index.ts': `export enum Colour { Red = 'red' }\nexport interface Shape {}`,
    'src/legacy.js': 'exports.value = 3;',
    'src/settings.json': { size: 2 },
    'package.json': {},
    'base.json': { compilerOptions: { experimentalDecorators: true, emitDecoratorMetadata: true } },
    'tsconfig.json': `\uFEFF{\r\n// As an editor saves it.\r\n"extends": "./base.json",
      "compilerOptions": { "module": "commonjs", "target": "ES2021", "paths": { "@lib/*": ["./src/lib/*"] }, }}`,
  });

  expect(await run(pod)).toEqual(['Store', ['store', 'colour'], 'src', 2, 3, true]);
});

test('an ES module has standard decorators, namespaces, JSX and stacks that name its own lines', async () => {
  await using pod = await start({
    'main.ts': `\uFEFFimport { twice } from './twice.js';\r
      import { page } from './page';\r
      import settings from './settings.json';\r
      interface Unused {\r
        field: string;\r
      }\r
      namespace Numbers { export const three = await3(); function await3() { return 3; } }\r
      class Sums { @twice add(a: number) { return a + Numbers.three; } }\r
      const base = await Promise.resolve(1);\r
      export const run = () => [new Sums().add(base), page, settings.size, new Error().stack!.split('\\n')[1]];`,
    'twice.ts': `export const twice = (method: Function, _: ClassMethodDecoratorContext) =>
      function (this: unknown, ...all: unknown[]) { return 2 * method.apply(this, all); };`,
    'page.tsx': `const h = (tag: string, _: unknown, text: string) => tag + text;\nexport const page = <b>!</b>;`,
    'settings.json': { size: 2 },
    'package.json': { type: 'module' },
    'tsconfig.json': { compilerOptions: { module: 'preserve', jsx: 'react', jsxFactory: 'h' } },
  });

  expect(await run(pod)).toEqual([8, 'b!', 2, expect.stringMatching(/main\.ts:10:\d+\)?$/)]);
});

test.each([
  ['an enum', { 'a.mts': `enum A { B = 7 }\nexport const run = () => A.B;` }],
  [
    'a type that is imported like a value',
    {
      'a.ts': `import { Context } from 'sluice-operator';\nexport const run = (_: unknown, c: Context) => 7;`,
    },
  ],
  [
    'imports in a package of CommonJS',
    { 'a.ts': 'export const run = (): number => 7;', 'package.json': { type: 'commonjs' } },
  ],
  [
    "a cycle of injected classes, and Nest's way to import a function",
    {
      'a.ts': `import * as seven from './seven';\nimport { Cats } from './cats';\nexport const run = () => Cats && seven();`,
      'cats.ts': `import { Dogs } from './dogs';\n@((_: unknown) => {}) export class Cats { constructor(dogs: Dogs) {} }`,
      'dogs.ts': `import { Cats } from './cats';\n@((_: unknown) => {}) export class Dogs { constructor(cats: Cats) {} }`,
      'seven.js': 'module.exports = () => 7;',
      'tsconfig.json': {
        compilerOptions: {
          module: 'commonjs',
          experimentalDecorators: true,
          emitDecoratorMetadata: true,
          allowSyntheticDefaultImports: true,
        },
      },
    },
  ],
  [
    'a package whose settings lie under baseUrl, in a project that is only referred to',
    {
      'src/a.mts': `import three from 'agent';\nimport { four } from 'src/b';\nexport const run = () => three + four;`,
      'src/b.ts': 'export const four = 4;',
      'agent.js': 'module.exports = {};',
      'node_modules/agent/index.js': 'module.exports = 3;',
      'tsconfig.json': { files: [], references: [{ path: './tsconfig.app.json' }] },
      'tsconfig.app.json': { include: ['src'], compilerOptions: { baseUrl: '.' } },
    },
  ],
  ['CommonJS with an enum', { 'a.ts': `enum A { B = 7 }\nmodule.exports = { run: () => A.B };` }],
  [
    'a top-level await, beside a tsconfig.json for CommonJS',
    {
      'a.ts': `const seven: number = await 7;\nexport const run = () => seven;`,
      'tsconfig.json': { compilerOptions: { module: 'commonjs' } },
    },
  ],
  [
    'plain types, beside a tsconfig.json that extends a package that is not installed',
    { 'a.mts': 'export const run = (): number => 7;', 'tsconfig.json': { extends: '@tsconfig/node26' } },
  ],
])('%s loads', async (_, files) => {
  await using pod = await start(files);

  expect(await run(pod)).toBe(7);
  expect(pod.output).not.toContain('Warning');
});

test.each([
  ['a syntax error', { 'a.mts': `enum A { B }\n\nexport const run = (: => 1;` }, /SyntaxError: .*a\.mts:3\)/],
  [
    'an error at the top level',
    { 'a.mts': `enum A {\nB,\n}\ninterface C {}\nthrow new Error('early');` },
    /early \(at .*a\.mts:5\)/,
  ],
  [
    'a tsconfig.json that is needed and broken',
    { 'a.mts': 'export enum A { B }', 'tsconfig.json': { extends: './gone.json' } },
    /tsconfig\.json cannot be used: .*gone\.json/,
  ],
  [
    'a type that is exported like a value',
    { 'a.mts': `export { B } from './b.mts';`, 'b.mts': 'export interface B {}' },
    /named 'B'.*write `import type` or `export type`/,
  ],
  [
    'a path that leads nowhere',
    {
      'a.mts': `import { b } from '~/b';\nexport const run = () => b;`,
      'tsconfig.json': { compilerOptions: { paths: { '~/*': ['./*'] } } },
    },
    /Cannot find package '~'.*a\.mts:1\)/,
  ],
])('%s is named', async (_, files, message) => {
  await using pod = await start(files);

  expect(pod.report.problem.message).toMatch(message);
});
