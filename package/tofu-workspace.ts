// TofuWorkspace, the composite that takes any module. It shares its template with the generated APIs.
import * as z from 'zod';
import { steeringFields } from '../src/api/steering-schema.ts';
import { compositionOf } from '../src/generate/composition.ts';
import { definitionOf } from '../src/generate/definition.ts';
import type { Schema } from '../src/generate/types.ts';
import { asYaml } from '../src/generate/yaml.ts';

const KIND = {
  group: 'platform.example.org',
  kind: 'TofuWorkspace',
  plural: 'tofuworkspaces',
  version: 'v1alpha1',
  description: 'Keeps one OpenTofu module applied.',
};

const text = (description: string, more: Schema = {}): Schema => ({ type: 'string', description, ...more });
const oneOf = (...values: string[]): Schema => ({ type: 'string', enum: values });
const keyRef = {
  type: 'object',
  required: ['name', 'key'],
  properties: { name: { type: 'string' }, key: { type: 'string' } },
};
const { varsFrom, driftPolicy } = steeringFields('Namespaced');
const asInWorkspace = (field: z.ZodType): Schema =>
  z.toJSONSchema(field, { target: 'openapi-3.0', io: 'input' }) as Schema;

/** The fields that a Workspace takes as they are. */
const PASSED: Record<string, Schema> = {
  source: text('Where the module comes from.', { enum: ['Inline', 'Remote', 'Flux', 'ConfigMap'], default: 'Inline' }),
  module: text("The module's text, its address, its Flux source or the name of its ConfigMap.", { minLength: 1 }),
  entrypoint: text('Directory within the module in which tofu runs.'),
  varFiles: {
    type: 'array',
    description: 'Variable files from this namespace. A later one overrides an earlier one, and vars.',
    items: {
      type: 'object',
      required: ['source'],
      properties: {
        source: oneOf('SecretKey', 'ConfigMapKey'),
        format: oneOf('HCL', 'JSON'),
        secretKeyRef: keyRef,
        configMapKeyRef: keyRef,
      },
    },
  },
  varsFrom: asInWorkspace(varsFrom),
  requireApproval: text('Which plans wait until the annotation opentofu.upbound.io/approve holds status.plan.id.', {
    enum: ['Never', 'Destructive', 'Always'],
  }),
  driftPolicy: asInWorkspace(driftPolicy),
  maxApplyAttempts: {
    type: 'integer',
    description:
      'After this many failed applies of the same inputs, the Workspace waits as RetriesExhausted. It retries without end when absent.',
    minimum: 1,
  },
};

const SPEC: Schema = {
  required: ['module'],
  properties: {
    ...PASSED,
    vars: {
      type: 'object',
      description:
        "Variables, which are not secret. Each is text that tofu parses by the variable's declared type, so numbers keep every digit.",
      additionalProperties: { type: 'string' },
    },
    providerConfigRef: {
      type: 'object',
      description: 'The config that gives credentials and a backend.',
      default: { kind: 'ClusterProviderConfig', name: 'default' },
      required: ['kind', 'name'],
      properties: { kind: oneOf('ClusterProviderConfig', 'ProviderConfig'), name: { type: 'string' } },
    },
  },
};

const INPUTS = `
{{- /* Fields that a Workspace takes as they are. To offer another, add it here and to the XRD. */}}
{{- $forProvider := pick $xr.spec ${Object.keys(PASSED)
  .map((field) => `"${field}"`)
  .join(' ')} }}
{{- range $key, $value := $xr.spec.vars }}
  {{- $_ := set $forProvider "vars" (append ($forProvider.vars | default list) (dict "key" $key "value" $value)) }}
{{- end }}
{{- $spec := pick $xr.spec "providerConfigRef" }}
`;

/** The XRD and the Composition of `examples/configuration/`, by file name. */
export function tofuWorkspaceFiles(): Record<string, string> {
  const header = '# Generated from package/tofu-workspace.ts by `npm run crds`. A copy is yours to change.\n';
  const data = {
    prefix: '',
    requests: ['approve', 'approved-by', 'acknowledge', 'import', 'moved-from', 'moved-to'],
    allowAnyExternalName: true,
  };
  return {
    'definition.yaml':
      header + asYaml(definitionOf(KIND, SPEC, { type: 'object', 'x-kubernetes-preserve-unknown-fields': true })),
    'composition.yaml': header + asYaml(compositionOf(KIND, { data, inputs: INPUTS, outputs: '' })),
  };
}
