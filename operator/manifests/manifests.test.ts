import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { parseObjects } from './documents.ts';
import { checkObjects, findHolder } from './manifests.ts';
import { checkReferences } from './references.ts';

const HELLO = `apiVersion: sluice.dev/v1alpha1
kind: RpcCluster
metadata:
  name: hello
spec:
  module:
    inline: |
      export const one = () => 1;
`;
const MAPPED = HELLO.replace(/inline.*/s, 'configMap: {name: code}\n');
const codeMap = (data: string) =>
  `---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: code}, data: ${data}}\n`;
const asItem = (text: string) => `- ${text.trimEnd().replaceAll('\n', '\n  ')}\n`;

const read = (text: string) => checkObjects(parseObjects('a.yaml', text));
const resourcesOf = (text: string) => read(text).resources.map(({ resource }) => resource);

test.each(
  Object.entries({
    'CRLF line ends': HELLO.replaceAll('\n', '\r\n'),
    'CR line ends': HELLO.replaceAll('\n', '\r'),
    'JSON indented with tabs': JSON.stringify(parse(HELLO), undefined, '\t'),
    'an anchor used many times': HELLO.replace(
      '  name: hello',
      `  name: &n hello\n  finalizers: [${'*n, '.repeat(500)}]`,
    ),
    'empty documents': `---\n# nothing\n---\n${HELLO}---\n`,
    'a List': `apiVersion: v1\nkind: List\nitems:\n${asItem(HELLO)}`,
    'fields with no value': `${HELLO}  resources:\n  methods: null\n`,
    'a status and annotations':
      HELLO.replace('  name: hello', '$&\n  annotations: {a: b}') + 'status: {x: 1}\n',
    'other kinds': `${HELLO}---\n{apiVersion: v1, kind: Service}\n---\n{apiVersion: pubsub.gcp.io/v1, kind: Topic}`,
    'an empty namespace': HELLO.replace('  name: hello', '$&\n  namespace: ""'),
    'a merge key': HELLO.replace('  name: hello', '  <<: {name: hello}'),
  }),
)('a manifest with %s means the same', (_, text) => {
  expect(resourcesOf(text)).toEqual(resourcesOf(HELLO));
});

test.each([
  [`${HELLO}  replcas: 2\n`, 'a.yaml:9: spec.replcas: unknown field; did you mean "replicas"?'],
  [`kind: List\nitems:\n${asItem(`${HELLO}  replicas: many`)}`, 'a.yaml:11: spec.replicas:'],
  [
    HELLO.replace('RpcCluster', 'RPCCluster'),
    'a.yaml:2: kind: sluice.dev/v1alpha1 has no kind "RPCCluster"; did you mean "RpcCluster"?',
  ],
  [HELLO.replace('v1alpha1', 'v1'), 'a.yaml:1: apiVersion: "sluice.dev/v1" is not supported'],
  [HELLO.replace('sluice.dev', 'sluice.io'), 'a.yaml:1: apiVersion:'],
  [HELLO.replace('  name', '\tname'), 'a.yaml:4: not valid YAML'],
  [`${HELLO}spec: {}\n`, 'a.yaml:9: not valid YAML: Map keys must be unique'],
  [`${HELLO}---\n${HELLO}`, 'a.yaml:10: RpcCluster "hello" of namespace default is also at a.yaml:1'],
  [
    HELLO.replace('  name: hello', '$&\n  labels: {v: 1.5}'),
    'a.yaml:5: metadata.labels.v: write it in quotes',
  ],
  [HELLO.replace('  name: hello', '$&\n  namespace: a.b'), 'a.yaml:5: metadata.namespace:'],
  [`${HELLO}  env: [{name: A}, {name: A}]\n`, 'a.yaml:9: spec.env: give each name once'],
  ['just words', 'a.yaml:1: this is not a Kubernetes object'],
  [HELLO + codeMap('{../escape.js: x}'), 'a.yaml:10: data'],
])('an error names its file, line and cause: $1', (text, message) => {
  expect(() => read(text)).toThrow(message);
});

test('ConfigMaps keep dates and times as text, and Secrets are decoded', () => {
  const secret =
    '---\n{apiVersion: v1, kind: Secret, metadata: {name: s}, data: {a: "aG\\nk=\\n"}, stringData: {b: x}}';
  const manifests = read(HELLO + codeMap('{since: 2024-01-31, at: 12:30, id: e1, dir: .}') + secret);
  const { resource } = manifests.resources[0]!;

  expect(findHolder(manifests, 'ConfigMap', resource, 'code')?.data).toEqual({
    since: '2024-01-31',
    at: '12:30',
    id: 'e1',
    dir: '.',
  });
  expect(findHolder(manifests, 'Secret', resource, 's')?.data).toEqual({ a: 'hi', b: 'x' });
});

test.each([
  { text: HELLO.replace('export', 'process.exit(3); export'), errors: [], warnings: [] },
  { text: HELLO.replace('1;', '1 +;'), errors: [/^a.yaml:7: .*SyntaxError.*its line 1/], warnings: [] },
  { text: MAPPED, errors: [], warnings: [/^a.yaml:7: .*no ConfigMap "code"/] },
  { text: MAPPED + codeMap('{a.js: x, b.js: x}'), errors: [/set key to one of: a.js, b.js/], warnings: [] },
  {
    text: MAPPED + codeMap('{a.js: x}, binaryData: {b.wasm: AA==}'),
    errors: [/"b.wasm" .* is not text/],
    warnings: [],
  },
])('references are checked without running the module: %#', async ({ text, errors, warnings }) => {
  expect(await checkReferences(read(text))).toEqual({
    errors: errors.map((it) => expect.stringMatching(it)),
    warnings: warnings.map((it) => expect.stringMatching(it)),
  });
});
