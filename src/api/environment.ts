import * as z from 'zod';
import { namespaceField, type Scope, text } from './common.ts';

export function keyRef(scope: Scope, kind: 'Secret' | 'ConfigMap') {
  return z
    .object({
      ...namespaceField(scope, kind),
      name: text(`Name of the ${kind}.`),
      key: text(`Key within the ${kind}. It is an error if the key is missing.`),
    })
    .describe(`One key of a ${kind}${scope === 'Cluster' ? '' : " in this object's namespace"}.`);
}
export type KeyRef = z.infer<ReturnType<typeof keyRef>>;

export function environmentVariable(scope: Scope) {
  return z.object({
    name: text('Name of the environment variable.'),
    value: text('Its value. When this is empty, configMapKeyRef is used, and failing that secretKeyRef.').optional(),
    configMapKeyRef: keyRef(scope, 'ConfigMap').optional(),
    secretKeyRef: keyRef(scope, 'Secret').optional(),
  });
}
export type EnvironmentVariable = z.infer<ReturnType<typeof environmentVariable>>;
