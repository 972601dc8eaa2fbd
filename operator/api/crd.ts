import { GROUP, VERSION } from './common.ts';
import type { KindDefinition } from './kinds.ts';
import { type StructuralSchema, toStructuralSchema } from './structural-schema.ts';

const SCALE = {
  specReplicasPath: '.spec.replicas',
  statusReplicasPath: '.status.replicas',
  labelSelectorPath: '.status.selector',
};

export function resourceSchema({ schema, status }: KindDefinition): StructuralSchema {
  const root = toStructuralSchema(schema);
  return {
    ...root,
    // The API server drops an empty list, so every later apply or diff would see a change.
    required: root.required?.includes('spec') ? ['spec'] : undefined,
    properties: {
      ...root.properties,
      apiVersion: { type: 'string' },
      kind: { type: 'string' },
      metadata: { type: 'object' },
      ...(status && {
        status: {
          ...toStructuralSchema(status),
          description: 'What the operator last saw.',
          // Without a generation, tools that follow kstatus take a new resource for a finished one.
          default: { observedGeneration: -1 },
        },
      }),
    },
  };
}

export function buildCrd(kind: string, definition: KindDefinition): object {
  const { plural, status, columns, isScalable } = definition;
  return {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: `${plural}.${GROUP}` },
    spec: {
      group: GROUP,
      scope: 'Namespaced',
      names: { kind, listKind: `${kind}List`, plural, singular: kind.toLowerCase(), categories: ['sluice'] },
      versions: [
        {
          name: VERSION,
          served: true,
          storage: true,
          ...(status && { subresources: { status: {}, ...(isScalable && { scale: SCALE }) } }),
          additionalPrinterColumns: columns,
          schema: { openAPIV3Schema: resourceSchema(definition) },
        },
      ],
    },
  };
}
