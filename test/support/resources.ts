const resource =
  (kind: string) =>
  (name: string, spec: object = {}) => ({
    apiVersion: 'sluice.dev/v1alpha1',
    kind,
    metadata: { name },
    spec,
  });

export const rpcCluster = resource('RpcCluster');
export const brokerCluster = resource('BrokerCluster');
export const topic = resource('Topic');
export const consumerGroup = resource('ConsumerGroup');
export const brokerUser = resource('BrokerUser');

export function secret(name: string, stringData: Record<string, string>) {
  return { apiVersion: 'v1', kind: 'Secret', metadata: { name }, stringData };
}

export function within<T extends { metadata: object }>(namespace: string, object: T): T {
  return { ...object, metadata: { ...object.metadata, namespace } };
}

export function configMap(name: string, data: Record<string, string>) {
  return { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name }, data };
}

/** A module whose one method, `answer`, returns this value. */
export function answering(value: unknown) {
  return `export const answer = () => ${JSON.stringify(value)};`;
}
