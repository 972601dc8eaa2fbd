// The part of `make demo-cluster` that runs in a pod.
import { ApiClient } from '../../operator/kubernetes/api-client.ts';
import { loadKubeConfig } from '../../operator/kubernetes/kubeconfig.ts';
import type { KubeObject } from '../../operator/kubernetes/objects/resources.ts';
import { tellStory } from '../demo/story.ts';
import type { AnyStatus } from '../support/dev.ts';

const api = new ApiClient(loadKubeConfig());
const namespace = 'default';

async function status(name: 'hello' | 'events') {
  const kind = name === 'hello' ? 'RpcCluster' : 'BrokerCluster';
  return (await api.get<KubeObject & { status: AnyStatus }>({ kind, namespace, name }))!.status;
}

type Keys = KubeObject & { data: { accessKey: string; secretKey: string } };
const { data } = (await api.get<Keys>({ kind: 'Secret', namespace, name: 'events-broker-client' }))!;

await tellStory({
  rpcUrl: (await status('hello')).endpoints!.http!,
  target: {
    nameServer: (await status('events')).endpoints!.nameServer!,
    credentials: { accessKey: atob(data.accessKey), secretKey: atob(data.secretKey) },
    topic: 'orders',
  },
  status,
  killMaster: (name) => {
    console.log(`(by deleting the pod ${name}, so it gets the usual notice)`);
    return api.delete({ kind: 'Pod', namespace, name }, undefined);
  },
});
