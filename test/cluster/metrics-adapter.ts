import { once } from 'node:events';
import { createServer } from 'node:https';
import type { AddressInfo } from 'node:net';
import { serverCertificate } from '../support/pod.ts';
import type { inNamespace } from './kubectl.ts';

const GROUP_VERSION = 'external.metrics.k8s.io/v1beta1';
const API_SERVICE = 'v1beta1.external.metrics.k8s.io';

/**
 * Serves Kubernetes' external metrics API from one rule in prometheus-adapter's format. The API server shares the
 * tests' network, so it reaches this on localhost.
 */
export async function startMetricsAdapter(
  here: ReturnType<typeof inNamespace>,
  { seriesQuery, metricsQuery }: { seriesQuery: string; metricsQuery: string },
  evaluate: (query: string) => Promise<{ metric: object; value: string }[]>,
) {
  async function answer({ pathname, searchParams }: URL) {
    if (pathname === `/apis/${GROUP_VERSION}`) {
      const resource = { name: seriesQuery, singularName: '', namespaced: true, verbs: ['get'] };
      const resources = [{ ...resource, kind: 'ExternalMetricValueList' }];
      return { kind: 'APIResourceList', apiVersion: 'v1', groupVersion: GROUP_VERSION, resources };
    }
    const [, namespace, metricName] = /\/namespaces\/(.+)\/(.+)$/.exec(pathname) ?? [];
    if (metricName !== seriesQuery) return undefined;
    const matchers = [`namespace=${namespace}`, ...searchParams.get('labelSelector')!.split(',')];
    const query = metricsQuery
      .replace('<<.Series>>', metricName)
      .replace('<<.LabelMatchers>>', matchers.map((it) => it.replace(/=(.*)/, '="$1"')).join());
    const timestamp = new Date().toISOString();
    const items = (await evaluate(query)).map(({ metric, value }) => ({
      metricName,
      metricLabels: metric,
      timestamp,
      value,
    }));
    return { kind: 'ExternalMetricValueList', apiVersion: GROUP_VERSION, metadata: {}, items };
  }
  const server = createServer(await serverCertificate('localhost'), ({ url }, response) => {
    void answer(new URL(url!, 'https://localhost')).then(
      (body) =>
        response
          .writeHead(body ? 200 : 404, { 'content-type': 'application/json' })
          .end(JSON.stringify(body)),
      (error: Error) => response.writeHead(500).end(error.message),
    );
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const { port } = server.address() as AddressInfo;
  const [group, version] = GROUP_VERSION.split('/');
  await here.apply(
    {
      apiVersion: 'v1',
      kind: 'Service',
      metadata: { name: 'adapter' },
      spec: { type: 'ExternalName', externalName: 'localhost' },
    },
    {
      apiVersion: 'apiregistration.k8s.io/v1',
      kind: 'APIService',
      metadata: { name: API_SERVICE },
      spec: {
        group,
        version,
        groupPriorityMinimum: 100,
        versionPriority: 100,
        insecureSkipTLSVerify: true,
        service: { namespace: here.namespace, name: 'adapter', port },
      },
    },
  );
  return {
    /** An API that does not answer would hold up the deletion of every namespace, so it goes first. */
    async [Symbol.asyncDispose]() {
      await here.kubectl(`delete apiservice ${API_SERVICE}`);
      server.close().closeAllConnections();
    },
  };
}
