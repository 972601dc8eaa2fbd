import { execFile } from 'node:child_process';
import { join } from 'node:path';

export const ROOT = join(import.meta.dirname, '../..');
export const OPERATOR_NAMESPACE = 'sluice-system';

/** Resolves to its output. A failure rejects with what it said. */
export function run(program: string, args: string[], input = '') {
  return new Promise<string>((resolve, reject) => {
    const child = execFile(
      program,
      args,
      { cwd: ROOT, maxBuffer: 64 * 1024 * 1024 },
      (error, stdout, stderr) => {
        if (error) reject(new Error(`${program} ${args.join(' ')}: ${stderr || error.message}`));
        else resolve(stdout);
      },
    );
    child.stdin?.on('error', () => undefined).end(input);
  });
}

/** Refuses to go on outside with-cluster, where kubectl would lead to somebody's own cluster. */
export function helmInstallArguments() {
  const [repository, tag] = process.env.SLUICE_IMAGE?.split(':') ?? [];
  if (!tag) throw new Error('run this through `make test-cluster` or `make demo-cluster`');
  const image = `image.repository=${repository},image.tag=${tag}`;
  return [
    'sluice',
    process.env.SLUICE_CHART!,
    '-n',
    OPERATOR_NAMESPACE,
    '--create-namespace',
    '--set',
    image,
    '--wait',
  ];
}

/** Write requests that the API server has had for the kinds that only the operator writes here. */
export async function countOperatorWrites() {
  const metrics = await run('kubectl', ['get', '--raw', '/metrics']);
  const counts = metrics.matchAll(
    /^apiserver_request_total\{(.*verb="(?:APPLY|PATCH|POST|PUT)".*)\} (\d+)$/gm,
  );
  const isOurs =
    /group="sluice.dev"|resource="(secrets|services|configmaps|deployments|statefulsets|poddisruptionbudgets|networkpolicies)".*subresource=""/;
  return counts.reduce((sum, [, labels, count]) => sum + (isOurs.test(labels!) ? Number(count) : 0), 0);
}

export function inNamespace(namespace: string) {
  const kubectl = (command: string, ...args: string[]) =>
    run('kubectl', ['-n', namespace, ...command.split(' '), ...args]);
  const get = async (what: string) => JSON.parse(await kubectl(`get ${what} -o json`));
  const status = async (what: string) => (await get(what)).status;
  return {
    namespace,
    kubectl,
    get,
    status,
    apply: (...objects: object[]) =>
      run(
        'kubectl',
        ['-n', namespace, 'apply', '-f', '-'],
        objects.map((it) => JSON.stringify(it)).join('\n'),
      ),
    patchSpec: (what: string, spec: object) =>
      kubectl(`patch ${what} --type merge -p`, JSON.stringify({ spec })),
    names: async (what: string) =>
      (await kubectl(`get ${what} -o name`)).split('\n').filter(Boolean).toSorted(),
    /** The one condition that is true. */
    verdict: async (what: string) =>
      (await status(what)).conditions?.find((it: { status: string }) => it.status === 'True'),
    ready: (what: string) =>
      kubectl(`wait --for=condition=Ready --timeout=180s ${what}`).catch(async (error: Error) => {
        throw new Error(`${error.message}\n${await kubectl('get sluice,pods -o wide')}`);
      }),
    /** It changes if a pod is replaced or its process restarts. */
    podRuns: async (cluster: string): Promise<string[]> =>
      (await get(`pods -l app.kubernetes.io/instance=${cluster}`)).items.map(
        (pod: { metadata: { uid: string }; status: { containerStatuses?: { restartCount: number }[] } }) =>
          `${pod.metadata.uid}/${pod.status.containerStatuses?.[0]?.restartCount}`,
      ),
    async credentials(cluster: string) {
      const { data } = await get(`secret/${cluster}-broker-client`);
      return { accessKey: atob(data.accessKey), secretKey: atob(data.secretKey) };
    },
  };
}
