import type { Schema } from './types.ts';

// The XRD of a composite that makes one Workspace. TofuWorkspace and every generated API are made here.

export interface CompositeKind {
  group: string;
  kind: string;
  plural: string;
  version: string;
  description: string;
  updatePolicy?: string | undefined;
  /** Whether objects can have no other Composition. */
  isEnforced?: boolean;
}

const text = (description: string): Schema => ({ type: 'string', description });
const object = (description: string): Schema => ({
  type: 'object',
  description,
  'x-kubernetes-preserve-unknown-fields': true,
});

/** Flux would otherwise take a ${...} in a description or a module for a variable of its own. */
export const AS_WRITTEN = { 'kustomize.toolkit.fluxcd.io/substitute': 'disabled' };

export const COMMON_FIELDS: Record<string, Schema> = {
  connectionSecretName: text(
    "The Secret that receives every output, sensitive or not. The Workspace's name with -connection when absent.",
  ),
  externalName: {
    ...text(
      "The tofu workspace, for taking over existing state. The namespace, a dot and the Workspace's name when absent.",
    ),
    minLength: 1,
    maxLength: 253,
    'x-kubernetes-validations': [
      { rule: 'self == oldSelf', message: 'externalName selects the state, so it cannot be changed' },
    ],
  },
  deletionPolicy: {
    ...text('Whether deleting this object destroys its resources or leaves them.'),
    enum: ['Delete', 'Orphan'],
    default: 'Delete',
  },
};

const STATUS_FIELDS: Record<string, Schema> = {
  plan: object("The Workspace's plan that is not yet applied, with its id and changes."),
  hold: object('What the Workspace waits for, such as the token to acknowledge or the lock that is held.'),
  failedChecks: {
    type: 'array',
    description: "The module's check blocks that fail.",
    items: { type: 'object', properties: { address: { type: 'string' }, message: { type: 'string' } } },
  },
  upToDate: text("The reason of the Workspace's UpToDate condition, or Pending until it has seen this spec."),
  message: text(
    "The Workspace's error. That of a failed apply stays until an apply succeeds or the plan is clean, whatever upToDate says.",
  ),
  workspaceName: text('The Workspace in this namespace that does the work, for kubectl tofu.'),
  externalName: text('The tofu workspace, which selects the state.'),
  connectionSecretName: text('The Secret in this namespace that holds every output.'),
  observedGeneration: {
    type: 'integer',
    format: 'int64',
    description: 'The metadata.generation that upToDate and message speak of.',
  },
};

export function nameOf({ plural, group }: CompositeKind): string {
  return `${plural}.${group}`;
}

export function definitionOf(composite: CompositeKind, spec: Schema, outputs: Schema) {
  const { group, kind, plural, version, description, updatePolicy, isEnforced } = composite;
  const validation = {
    rule: 'has(self.externalName) == has(oldSelf.externalName)',
    message: 'externalName selects the state, so it cannot be added or removed',
  };
  const properties = {
    spec: {
      type: 'object',
      ...spec,
      properties: { ...spec.properties, ...COMMON_FIELDS },
      'x-kubernetes-validations': [validation],
    },
    status: {
      type: 'object',
      properties: {
        outputs: { description: 'The outputs that the module does not mark sensitive.', ...outputs },
        ...STATUS_FIELDS,
      },
    },
  };
  // Deleting the XRD destroys what every such object has made.
  const annotations = {
    'kustomize.toolkit.fluxcd.io/prune': 'disabled',
    'argocd.argoproj.io/sync-options': 'Prune=false,Delete=false',
    ...AS_WRITTEN,
  };
  return {
    apiVersion: 'apiextensions.crossplane.io/v2',
    kind: 'CompositeResourceDefinition',
    metadata: { name: nameOf(composite), annotations },
    spec: {
      scope: 'Namespaced',
      group,
      names: { kind, plural },
      [isEnforced ? 'enforcedCompositionRef' : 'defaultCompositionRef']: { name: nameOf(composite) },
      defaultCompositionUpdatePolicy: updatePolicy,
      versions: [
        {
          name: version,
          served: true,
          referenceable: true,
          additionalPrinterColumns: [{ name: 'UP-TO-DATE', type: 'string', jsonPath: '.status.upToDate' }],
          schema: { openAPIV3Schema: { type: 'object', description, properties } as Schema },
        },
      ],
    },
  };
}

export type Definition = ReturnType<typeof definitionOf>;
