import { stringify } from 'yaml';
import * as z from 'zod';
import { configSpec, configStatus, usageFields } from '../src/api/config-schema.ts';
import { FAMILIES, groupOf, type Kind, PLAN_POLICY } from '../src/api/kinds.ts';
import { policySpec, policyStatus } from '../src/api/policy-schema.ts';
import { workspaceSpec, workspaceStatus } from '../src/api/workspace-schema.ts';

interface Column {
  name: string;
  type: string;
  jsonPath: string;
  priority?: number;
}

interface Definition {
  kind: Kind;
  description: string;
  category: string;
  fields: z.ZodObject;
  columns: Column[];
}

const AGE: Column = { name: 'AGE', type: 'date', jsonPath: '.metadata.creationTimestamp' };
const column = (name: string, jsonPath: string): Column => ({ name, type: 'string', jsonPath });
const conditionColumn = (type: string): Column =>
  column(type.toUpperCase(), `.status.conditions[?(@.type=='${type}')].status`);

const familyDefinitions = Object.values(FAMILIES).flatMap(({ workspace, configs, usage }): Definition[] => [
  {
    kind: workspace,
    description:
      'A Workspace keeps an OpenTofu module applied. Its crossplane.io/external-name annotation, by default its name, selects the tofu workspace.',
    category: 'managed',
    fields: z.object({ spec: workspaceSpec(workspace.scope), status: workspaceStatus.optional() }),
    columns: [
      conditionColumn('Synced'),
      conditionColumn('Ready'),
      column('UP-TO-DATE', ".status.conditions[?(@.type=='UpToDate')].reason"),
      column('PLAN', '.status.atProvider.plan.summary'),
      AGE,
    ],
  },
  ...configs.map((kind) => ({
    kind,
    description: `A ${kind.kind} gives credentials, provider settings and a backend to Workspaces${kind.scope === 'Namespaced' ? ' in its namespace' : ''}.`,
    category: 'provider',
    fields: z.object({ spec: configSpec(kind), status: configStatus.optional() }),
    columns: [AGE, { ...column('SECRET-NAME', '.spec.credentials[*].secretRef.name'), priority: 1 }],
  })),
  {
    kind: usage,
    description: 'The provider writes a ProviderConfigUsage for each Workspace, to protect its config from deletion.',
    category: 'provider',
    fields: usageFields(usage.scope),
    columns: [
      AGE,
      column('CONFIG-NAME', '.providerConfigRef.name'),
      column('RESOURCE-KIND', '.resourceRef.kind'),
      column('RESOURCE-NAME', '.resourceRef.name'),
    ],
  },
]);

const definitions: Definition[] = [
  ...familyDefinitions,
  {
    kind: PLAN_POLICY,
    description: 'A PlanPolicy limits what the Workspaces of both scopes may run and apply.',
    category: 'provider',
    fields: z.object({ spec: policySpec, status: policyStatus.optional() }),
    columns: [conditionColumn('Ready'), AGE, column('PROBLEM', ".status.conditions[?(@.type=='Ready')].message")],
  },
];

function structuralSchema({ fields, description }: Definition): object {
  const schema = z.toJSONSchema(fields, {
    target: 'openapi-3.0',
    // As input, a field with a default is optional and unknown fields are left to the API server to prune.
    io: 'input',
    override: ({ jsonSchema }) => {
      if (jsonSchema.format === 'int64') {
        if (jsonSchema.minimum === Number.MIN_SAFE_INTEGER) delete jsonSchema.minimum;
        delete jsonSchema.maximum;
      }
      if (jsonSchema['x-kubernetes-preserve-unknown-fields']) {
        delete jsonSchema.properties;
        delete jsonSchema.additionalProperties;
      }
    },
  });
  const typeFields = {
    apiVersion: { type: 'string', description: 'API group and version of this object.' },
    kind: { type: 'string', description: 'Kind of this object.' },
    metadata: { type: 'object' },
  };
  return { description, ...schema, properties: { ...typeFields, ...schema.properties } };
}

function customResourceDefinition(definition: Definition): object {
  const { kind, plural, scope } = definition.kind;
  const group = groupOf(definition.kind);
  const categories = ['crossplane', definition.category, 'opentofu'];
  return {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: `${plural}.${group}` },
    spec: {
      group,
      scope,
      names: { kind, listKind: `${kind}List`, plural, singular: kind.toLowerCase(), categories },
      versions: [
        {
          name: 'v1beta1',
          served: true,
          storage: true,
          subresources: 'status' in definition.fields.shape ? { status: {} } : {},
          additionalPrinterColumns: definition.columns,
          schema: { openAPIV3Schema: structuralSchema(definition) },
        },
      ],
    },
  };
}

/** The content of `crds/`, by file name. */
export function crdFiles(): Record<string, string> {
  const header = '# Generated from src/api by `npm run crds`.\n';
  return Object.fromEntries(
    definitions.map((definition) => [
      `${groupOf(definition.kind)}_${definition.kind.plural}.yaml`,
      header + stringify(customResourceDefinition(definition), { aliasDuplicateObjects: false, version: '1.1' }),
    ]),
  );
}
