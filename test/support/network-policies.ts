// Says what a network plugin would do with a set of NetworkPolicies. It shares no code with the operator.
export interface Endpoint {
  readonly namespace: string;
  readonly labels?: Record<string, string>;
}

function matches({ matchLabels = {}, matchExpressions = [] } = {}, labels = {}) {
  const tests = {
    In: ({ key, values }) => values.includes(labels[key]),
    NotIn: ({ key, values }) => !values.includes(labels[key]),
    Exists: ({ key }) => key in labels,
    DoesNotExist: ({ key }) => !(key in labels),
  };
  return (
    Object.entries(matchLabels).every(([key, value]) => labels[key] === value) &&
    matchExpressions.every((it) => tests[it.operator](it))
  );
}

function isPeer({ podSelector, namespaceSelector }, other: Endpoint, ownNamespace: string) {
  const isInNamespace = namespaceSelector
    ? matches(namespaceSelector, { 'kubernetes.io/metadata.name': other.namespace })
    : other.namespace === ownNamespace;
  return isInNamespace && matches(podSelector, other.labels);
}

function permits(policies, direction: 'Ingress' | 'Egress', own: Endpoint, other: Endpoint, port: number) {
  const limiting = policies.filter(
    ({ metadata, spec }) =>
      metadata.namespace === own.namespace &&
      spec.policyTypes.includes(direction) &&
      matches(spec.podSelector, own.labels),
  );
  const rules = limiting.flatMap(({ spec }) => spec[direction.toLowerCase()] ?? []);
  return (
    limiting.length === 0 ||
    rules.some(
      ({ ports = [], from = [], to = from }) =>
        (ports.length === 0 || ports.some((it) => it.port === port)) &&
        (to.length === 0 || to.some((peer) => isPeer(peer, other, own.namespace))),
    )
  );
}

/** Those of a member's ports that one endpoint can reach on another. */
export function reachablePorts(policies: object[], from: Endpoint, to: Endpoint) {
  return [8080, 8081, 9464, 9465, 9876, 10_911, 10_912, 10_919, 15_000, 50_051].filter(
    (port) => permits(policies, 'Egress', from, to, port) && permits(policies, 'Ingress', to, from, port),
  );
}
