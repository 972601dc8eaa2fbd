import { API_VERSION } from './common.ts';
import { resourceSchema } from './crd.ts';
import { KINDS } from './kinds.ts';
import type { StructuralSchema } from './structural-schema.ts';

const INTRODUCTION = `# API reference

<!-- Generated from operator/api by \`make crds\`. -->

Every kind is namespaced and has the API version \`${API_VERSION}\`. A quantity is written as in a pod's
resources (\`64Mi\`, \`500m\`, \`1e9\`), and a duration with its units (\`2500ms\`, \`1h30m\`, \`30d\`).
`;

const ENVELOPE = new Set(['apiVersion', 'kind', 'metadata']);

export function renderReference(): string {
  const sections = Object.entries(KINDS).map(([kind, definition]) => {
    const schema = resourceSchema(definition);
    const table = ['| Field | Type | Default | Description |', '|---|---|---|---|', ...rows(schema, '')];
    return `## ${kind}\n\n${describe(schema)}\n\n${table.join('\n')}\n`;
  });
  return [INTRODUCTION, ...sections].join('\n');
}

function rows(parent: StructuralSchema, prefix: string): string[] {
  return Object.entries(parent.properties ?? {}).flatMap(([name, field]) => {
    const path = prefix + name;
    if (ENVELOPE.has(path)) return [];
    if (!field.description) throw new Error(`${path} has no description`);
    const fallback =
      parent.required?.includes(name) && !path.startsWith('status') ? 'required' : defaultOf(field);
    return [
      `| \`${path}\` | ${typeOf(field)} | ${fallback} | ${describe(field)} |`,
      ...rows(field, `${path}.`),
      ...rows(field.items ?? {}, `${path}[].`),
      ...rows(field.additionalProperties ?? {}, `${path}.NAME.`),
    ];
  });
}

function describe({ description, 'x-kubernetes-validations': rules = [] }: StructuralSchema): string {
  const checks = rules
    .filter(({ rule }) => !rule.includes('oldSelf'))
    .map(({ message }) => `Rule: ${message}.`);
  return [description, ...checks].join(' ');
}

function defaultOf({ default: value }: StructuralSchema): string {
  return value === undefined || typeof value === 'object'
    ? ''
    : `\`${JSON.stringify(value).replaceAll('"', '')}\``;
}

function typeOf(field: StructuralSchema): string {
  if (field.enum) return field.enum.map((value) => `\`${String(value)}\``).join(', ');
  if (field.items) return `list of ${typeOf(field.items)}`;
  if (field.additionalProperties) return 'map';
  if (field.maximum !== undefined) return `${field.type}, ${field.minimum} to ${field.maximum}`;
  return field.type ?? 'quantity';
}
