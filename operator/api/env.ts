import { z } from 'zod';
import { ConfigMapKey, ObjectName } from './common.ts';
import { withRules } from './rules.ts';

const MAX_VARIABLES = 256;
const VariableName = z
  .string()
  .max(253)
  .regex(/^[ -<>-~]+$/, 'use printable ASCII characters other than "="');

const reference = {
  name: ObjectName.describe('Its name, in the same namespace.'),
  optional: z.boolean().optional().describe('Whether it may be missing.'),
};
const KeyReference = z.strictObject({ ...reference, key: ConfigMapKey.describe('The key.') });

const ValueSource = withRules(
  z.strictObject({
    secretKeyRef: KeyReference.optional().describe('A key of a Secret.'),
    configMapKeyRef: KeyReference.optional().describe('A key of a ConfigMap.'),
  }),
  {
    cel: 'has(self.secretKeyRef) != has(self.configMapKeyRef)',
    message: 'give exactly one of secretKeyRef and configMapKeyRef',
    holds: ({ secretKeyRef, configMapKeyRef }) => !secretKeyRef !== !configMapKeyRef,
  },
);

const Variable = withRules(
  z.strictObject({
    name: VariableName.describe('Its name.'),
    value: z
      .string('write it in quotes')
      .max(32_768)
      .optional()
      .describe('Its value. `$(NAME)` stands for an earlier variable.'),
    valueFrom: ValueSource.optional().describe('Where its value is.'),
  }),
  {
    cel: '!has(self.value) || !has(self.valueFrom)',
    message: 'give value or valueFrom, not both',
    holds: ({ value, valueFrom }) => value === undefined || !valueFrom,
  },
);

export const Env = z
  .array(Variable)
  .max(MAX_VARIABLES)
  .refine((all) => new Set(all.map(({ name }) => name)).size === all.length, 'give each name once')
  .meta({ 'x-kubernetes-list-type': 'map', 'x-kubernetes-list-map-keys': ['name'] });

export const EnvFrom = z
  .array(
    withRules(
      z.strictObject({
        prefix: VariableName.optional().describe('Put before each key.'),
        secretRef: z.strictObject(reference).optional().describe('A Secret.'),
        configMapRef: z.strictObject(reference).optional().describe('A ConfigMap.'),
      }),
      {
        cel: 'has(self.secretRef) != has(self.configMapRef)',
        message: 'give exactly one of secretRef and configMapRef',
        holds: ({ secretRef, configMapRef }) => !secretRef !== !configMapRef,
      },
    ),
  )
  .max(MAX_VARIABLES);
