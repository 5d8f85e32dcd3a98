import * as z from 'zod';

export type Scope = 'Cluster' | 'Namespaced';

export const text = (description: string): z.ZodString => z.string().describe(description);

export const count = (description: string): z.ZodInt => z.int().meta({ description, format: 'int64' });

export const timestamp = (description: string): z.ZodString => z.string().meta({ description, format: 'date-time' });

/** In Go's syntax, and more than zero. */
export const duration = (description: string): z.ZodString =>
  text(description).meta({
    description,
    pattern:
      '^(0+[hms])*(([0-9]*[1-9][0-9]*([.][0-9]+)?|0[.]0*[1-9][0-9]*)(ms|s|m|h|d|w))([0-9]+([.][0-9]+)?(ms|s|m|h|d))*$',
  });

export const anyJson = z.unknown().meta({ 'x-kubernetes-preserve-unknown-fields': true });

/** Fields that only the cluster-scoped kind has. One type serves both scopes, so there they are optional. */
export function clusterOnly<T extends Record<string, z.ZodType>>(
  scope: Scope,
  fields: T,
): { [Name in keyof T]: z.ZodOptional<T[Name]> } {
  return (scope === 'Cluster' ? fields : {}) as { [Name in keyof T]: z.ZodOptional<T[Name]> };
}

/** A namespaced object reaches only its own namespace. */
export function namespaceField(scope: Scope, of: string): { namespace: z.ZodOptional<z.ZodString> } {
  return clusterOnly(scope, { namespace: text(`Namespace of the ${of}.`) });
}

const condition = z.object({
  type: text('The aspect that this condition reports on.'),
  status: text('True, False or Unknown.'),
  reason: text('One word for the cause, meant for alerts and scripts.'),
  message: text('The cause in plain words.').optional(),
  lastTransitionTime: timestamp('When this condition last changed.'),
  observedGeneration: count('The metadata.generation that this condition speaks of.').optional(),
});
export type Condition = z.infer<typeof condition>;

export const conditions = (description: string): z.ZodArray<typeof condition> =>
  z.array(condition).meta({ description, 'x-kubernetes-list-type': 'map', 'x-kubernetes-list-map-keys': ['type'] });

const clusterConfigRef = z.object({
  name: text('Name of the ProviderConfig.'),
  policy: z
    .object({
      resolution: z.enum(['Required', 'Optional']).default('Required').describe('Has no effect.'),
      resolve: z.enum(['Always', 'IfNotPresent']).describe('Has no effect.').optional(),
    })
    .describe('Accepted because Crossplane references have it. The config must always exist.')
    .optional(),
});

const namespacedConfigRef = z.object({
  kind: text("ProviderConfig (in the Workspace's namespace) or ClusterProviderConfig."),
  name: text('Name of the config.'),
});

export const configRef = { Cluster: clusterConfigRef, Namespaced: namespacedConfigRef };
export type ConfigRef = z.infer<typeof clusterConfigRef> & Partial<z.infer<typeof namespacedConfigRef>>;
