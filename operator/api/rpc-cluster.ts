import { z } from 'zod';
import { Isolation } from '../../runtime/control/pod-config.ts';
import { CorsSettings, methodFields } from '../../runtime/control/settings.ts';
import { ONE_FILTER, Subscribe } from '../../runtime/control/subscribe.ts';
import {
  API_VERSION,
  clusterNameRule,
  ConfigMapKey,
  MAX_THREADS,
  Metadata,
  ObjectName,
  podFields,
  rangeFields,
  rangeRule,
} from './common.ts';
import { type BrokerKey, clusterKeyOf } from './declarations.ts';
import { Env, EnvFrom } from './env.ts';
import { withRules } from './rules.ts';
import { bytesBetween, durationBetween } from './units.ts';

const MAX_METHODS = 256;

const Module = withRules(
  z.strictObject({
    inline: z.string().min(1).max(262_144).optional().describe('The source of an ES module.'),
    language: z
      .enum(['JavaScript', 'TypeScript'])
      .optional()
      .describe('Of `inline`. Left out, it is JavaScript.'),
    proto: z
      .string()
      .min(1)
      .max(262_144)
      .optional()
      .describe('With `inline`: the source of a .proto file to serve by gRPC.'),
    configMap: z
      .strictObject({
        name: ObjectName.describe('A ConfigMap in the same namespace.'),
        key: ConfigMapKey.optional().describe(
          'The key that holds the module. Left out, it is the only key, or else `index.mjs`, `index.js` or `index.ts`.',
        ),
      })
      .optional()
      .describe(
        'A ConfigMap whose keys become files, so they may import each other. Its `.proto` files are served by gRPC.',
      ),
    path: z
      .string()
      .min(1)
      .max(4096)
      .optional()
      .describe(
        'A file in `image`, relative to its WORKDIR. Under `sluice dev` it is on disk, relative to the manifest.',
      ),
  }),
  {
    cel: '[has(self.inline), has(self.configMap), has(self.path)].exists_one(given, given)',
    message: 'give exactly one of inline, configMap and path',
    holds: ({ inline, configMap, path }) => [inline, configMap, path].filter(Boolean).length === 1,
  },
  {
    cel: 'has(self.inline) || !(has(self.language) || has(self.proto))',
    message: 'language and proto go only with inline',
    holds: ({ inline, language, proto }) => Boolean(inline) || !(language ?? proto),
  },
);

const Method = z.strictObject({
  ...methodFields,
  timeout: durationBetween('1ms', '24h').optional().describe('Its deadline, waiting included.'),
  subscribe: withRules(Subscribe, { cel: '!has(self.tags) || !has(self.sql)', ...ONE_FILTER })
    .optional()
    .describe('Calls it for each message of a topic of `broker`.'),
});

const Fields = z.strictObject({
  replicas: z.int().min(0).max(500).default(1).describe('The number of pods.'),
  module: Module.describe(
    'The code to serve: functions that are its methods, or an HTTP application. A change rolls the pods.',
  ),
  methods: z
    .record(z.string(), Method)
    .refine((methods) => Object.keys(methods).length <= MAX_METHODS, `name at most ${MAX_METHODS} methods`)
    .meta({ maxProperties: MAX_METHODS })
    .optional()
    .describe(
      'Settings of methods, by name. They override those in the code. A method with none is a normal read.',
    ),
  workers: withRules(
    z.strictObject({
      ...rangeFields(MAX_THREADS),
      isolation: Isolation.default('Thread').describe(
        'What a worker is. Only `Process` contains native crashes and calls that never return.',
      ),
      maxMemory: bytesBetween('32Mi', '1Ti')
        .optional()
        .describe("A worker that uses more is replaced. Left out, it follows the pod's memory limit."),
    }),
    rangeRule,
  )
    .prefault({})
    .describe('Workers in each pod. They run the module, many calls each.'),
  env: Env.optional().describe("The module's environment variables, as a container has them."),
  envFrom: EnvFrom.optional().describe('Secrets and ConfigMaps whose keys all become environment variables.'),
  auth: z
    .strictObject({
      secretName: ObjectName.describe(
        'A Secret with a key for each caller, whose value is its bearer token.',
      ),
    })
    .optional()
    .describe('Left out, anyone who can reach the Service may call it.'),
  cors: withRules(CorsSettings, {
    cel: "!has(self.credentials) || !self.credentials || !('*' in self.origins)",
    message: 'credentials need named origins, not *',
    holds: ({ credentials, origins }) => !credentials || !origins.includes('*'),
  })
    .optional()
    .describe('Lets web pages of other origins call it.'),
  accessLog: z.boolean().optional().describe('Whether each call is logged. It changes live.'),
  tls: z
    .strictObject({ secretName: ObjectName.describe('A Secret with `tls.crt` and `tls.key`.') })
    .optional()
    .describe('TLS on the client ports.'),
  broker: z
    .strictObject({
      name: ObjectName.describe('A BrokerCluster.'),
      namespace: ObjectName.optional().describe("The broker's namespace. Left out, it is this resource's."),
      secretName: ObjectName.optional().describe(
        "A Secret in this resource's namespace, with the keys of one of the broker's users. A broker in another namespace needs it. Left out, it is the broker's client Secret.",
      ),
    })
    .optional()
    .describe('Where methods subscribe and publish.'),
  ...podFields,
});

const Spec = withRules(Fields, {
  cel: 'has(self.broker) || !has(self.methods) || self.methods.all(name, !has(self.methods[name].subscribe))',
  message: 'a method subscribes, so give broker.name',
  holds: ({ broker, methods = {} }) =>
    Boolean(broker) || Object.values(methods).every(({ subscribe }) => !subscribe),
});

export const RpcCluster = withRules(
  z.strictObject({
    apiVersion: z.literal(API_VERSION),
    kind: z.literal('RpcCluster'),
    metadata: Metadata,
    spec: Spec.describe('What should run.'),
  }),
  clusterNameRule,
).describe('Serves the functions of a JavaScript module by JSON-RPC 2.0, HTTP routes and gRPC.');
export type RpcCluster = z.infer<typeof RpcCluster>;

/** Returns the key of the BrokerCluster that `spec.broker` names. */
export function brokerKeyOf({ metadata, spec: { broker } }: RpcCluster): BrokerKey | undefined {
  return broker && clusterKeyOf({ metadata, spec: { clusterRef: broker } });
}
