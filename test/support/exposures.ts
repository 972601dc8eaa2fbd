// Specs of a BrokerCluster that the schema and the API server must judge alike.
const nodePort = { type: 'NodePort', host: 'nodes.example.com' };
const tls = { secretName: 'certificate' };

export const EXPOSED_SPECS = [
  { external: {} },
  { external: nodePort },
  { external: { allowPlaintext: false } },
  { external: { addresses: ['mq.example.com:443'] } },
  { external: {}, tls: { ...tls, mode: 'Permissive' } },
  { external: { sourceRanges: [] } },
  { external: { sourceRanges: ['10.0.0.0/8', '0.0.0.0/0'] } },
  { external: { sourceRanges: [' ::/0 '] } },
  { external: { sourceRanges: ['0.0.0.0/1', '128.0.0.0/1'] } },
];

export const GUARDED_SPECS = [
  {},
  { external: {}, tls },
  { external: nodePort, tls },
  { external: { ...nodePort, allowPlaintext: true } },
  { external: { sourceRanges: ['10.0.0.0/8', '203.0.113.7/32', '2001:db8::1/128'] } },
  { external: { type: 'ClusterIP', addresses: ['mq.example.com:443'] } },
];
