// `make demo-cluster`: runs the README's install lines and those that the chart prints, as they are written. Then it
// tells the story from a pod, where Services can be reached.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { globSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { heading } from '../demo/story.ts';
import { codeBlocks, commandsOf } from '../support/documents.ts';
import { inNamespace, OPERATOR_NAMESPACE, ROOT, run } from './kubectl.ts';

const NAME = 'storyteller';
const SOURCES = ['package.json', '{operator,runtime}/**/*.ts', 'test/{support,demo,cluster}/*.ts'];

/** The image has no tests and no tar, so the sources arrive as JSON. */
const UNPACK_AND_RUN = `
  const fs = require('node:fs');
  require('node:stream/consumers').json(process.stdin).then((files) => {
    for (const [path, text] of Object.entries(files)) {
      fs.mkdirSync(require('node:path').dirname('/tmp/' + path), { recursive: true });
      fs.writeFileSync('/tmp/' + path, text);
    }
    fs.symlinkSync('/app/node_modules', '/tmp/node_modules');
    return import('/tmp/test/cluster/demo-pod.ts');
  });`;

async function show(command: string) {
  heading(command);
  const output = await run('bash', ['-o', 'pipefail', '-c', command]);
  console.log(output.trimEnd());
  return output;
}

async function install() {
  const { text } = codeBlocks(/^sh$/, ['README.md']).find((block) => block.text.includes('helm install'))!;
  const commands = commandsOf(text);
  let output = '';
  for (const command of commands) output += await show(command);
  const suggested = output.split('\nNOTES:\n')[1]!.match(/(?<=^ {2})(helm|kubectl) .*/gm)!;
  for (const command of suggested) if (!commands.includes(command)) await show(command);
}

async function startStoryteller() {
  const here = inNamespace('default');
  const rbac = 'rbac.authorization.k8s.io';
  const metadata = { name: NAME };
  const operator = await inNamespace(OPERATOR_NAMESPACE).get('deployment/sluice-operator');
  await here.apply(
    { apiVersion: 'v1', kind: 'ServiceAccount', metadata },
    {
      apiVersion: `${rbac}/v1`,
      kind: 'Role',
      metadata,
      rules: [
        { apiGroups: ['sluice.dev'], resources: ['rpcclusters', 'brokerclusters'], verbs: ['get'] },
        { apiGroups: [''], resources: ['secrets'], resourceNames: ['events-broker-client'], verbs: ['get'] },
        { apiGroups: [''], resources: ['pods'], verbs: ['delete'] },
      ],
    },
    {
      apiVersion: `${rbac}/v1`,
      kind: 'RoleBinding',
      metadata,
      roleRef: { apiGroup: rbac, kind: 'Role', name: NAME },
      subjects: [{ kind: 'ServiceAccount', name: NAME }],
    },
    {
      apiVersion: 'v1',
      kind: 'Pod',
      metadata,
      spec: {
        serviceAccountName: NAME,
        restartPolicy: 'Never',
        volumes: [{ name: 'tmp', emptyDir: {} }],
        containers: [
          {
            name: NAME,
            image: operator.spec.template.spec.containers[0].image,
            command: ['node', '-e', 'setTimeout(() => {}, 600_000)'],
            volumeMounts: [{ name: 'tmp', mountPath: '/tmp' }],
          },
        ],
      },
    },
  );
  await here.ready(`pod/${NAME}`);
}

// Anywhere else, kubectl would lead to somebody's own cluster.
if (!process.env.SLUICE_TEST_CLUSTER) throw new Error('run this through `make demo-cluster`');
await install();
await startStoryteller();
const story = spawn('kubectl', ['exec', '-i', NAME, '--', 'node', '-e', UNPACK_AND_RUN], {
  stdio: ['pipe', 'inherit', 'inherit'],
});
const files = globSync(SOURCES, { cwd: ROOT }).map((path) => [path, readFileSync(join(ROOT, path), 'utf8')]);
story.stdin.end(JSON.stringify(Object.fromEntries(files)));
const [code] = await once(story, 'close');
process.exitCode = code ?? 1;

await show('kubectl wait --for=condition=Ready --timeout=2m brokercluster/events && kubectl get sluice');
