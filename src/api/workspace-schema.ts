import * as z from 'zod';
import {
  anyJson,
  type ConfigRef,
  clusterOnly,
  conditions,
  configRef,
  count,
  duration,
  namespaceField,
  type Scope,
  text,
} from './common.ts';
import { environmentVariable, keyRef } from './environment.ts';
import { activityFields, steeringFields } from './steering-schema.ts';

const args = (description: string) => z.array(z.string()).describe(description).optional();

function forProvider(scope: Scope) {
  return z.object({
    source: z.enum(['Remote', 'Inline', 'Flux', 'ConfigMap']).describe('Where the module comes from.'),
    module: text(
      `The root module. Inline: its text. Remote: its address. Flux: a source such as GitRepository::namespace/name. ConfigMap: the ${scope === 'Cluster' ? 'namespace/name' : 'name'} of a ConfigMap whose keys are its files.`,
    ),
    remotePullPolicy: z
      .enum(['Always', 'IfNotPresent'])
      .describe(
        'For Remote and Flux. Always looks for a new revision on each poll; IfNotPresent only when the address changes or the pod has no copy.',
      )
      .default('Always'),
    tofuVersion: text(
      'Picks among the installed tofu binaries: a version such as "1.10" or a constraint such as ">= 1.9, < 1.11". When absent, the default is used unless the module\'s required_version refuses it.',
    ).optional(),
    inlineFormat: z.enum(['HCL', 'JSON']).describe('Syntax of an inline module. HCL when absent.').optional(),
    entrypoint: text('Directory within the module in which tofu runs. It may not lead outside.').default(''),
    vars: z
      .array(
        z.object({
          key: text('Name of the variable.'),
          value: text("Its value, which tofu parses by the variable's declared type."),
        }),
      )
      .describe('Variables, passed as -var and so not for secrets. Both varFiles and varmap override them.')
      .optional(),
    varFiles: z
      .array(
        z.object({
          source: z
            .enum(['ConfigMapKey', 'SecretKey', 'Inline'])
            .describe('Which of the two references holds the file, or Inline for content.'),
          content: text(
            'The text of the file, which is not for secrets. Unlike varmap, it keeps every digit and every empty map on its way through Crossplane.',
          ).optional(),
          format: z.enum(['HCL', 'JSON']).default('HCL').describe('Syntax of the file.'),
          configMapKeyRef: keyRef(scope, 'ConfigMap').optional(),
          secretKeyRef: keyRef(scope, 'Secret').optional(),
        }),
      )
      .describe('Variable files. A later file overrides an earlier one; all override vars.')
      .optional(),
    varmap: z
      .looseObject({})
      .meta({
        description: 'Variables of any type, as one object. They override vars and varFiles.',
        'x-kubernetes-preserve-unknown-fields': true,
      })
      .optional(),
    env: z
      .array(environmentVariable(scope))
      .describe('Environment variables for tofu, on top of those of the config and the provider.')
      .optional(),
    initArgs: args('More arguments for tofu init. With -upgrade, init runs before every plan.'),
    planArgs: args('More arguments for the plan that checks for changes. They do not shape what is applied.'),
    applyArgs: args(
      'More arguments for applying. Planning options among them, such as -target or -var, shape the plan that is applied.',
    ),
    destroyArgs: args('More arguments for the destroy that follows deletion.'),
    timeout: duration(
      "Replaces the provider's --timeout for this Workspace, such as 90m. Time in the queue does not count.",
    ).optional(),
    onInterruptedApply: z
      .enum(['Resume', 'Hold'])
      .describe(
        'After an apply was cut short: go on (Resume, the default), or wait for the opentofu.upbound.io/acknowledge annotation (Hold).',
      )
      .optional(),
    ...steeringFields(scope),
    previewOf: z
      .object({ name: text('Name of the Workspace, in the same namespace or scope. It need not exist.') })
      .describe(
        'Makes this object a preview: its spec is planned against a copy of the state of that Workspace, and nothing else is done. It needs managementPolicies: [Observe], and cannot be changed.',
      )
      .optional(),
    enableTofuCLILogging: z
      .boolean()
      .describe("Copy tofu's output into the provider's log while it runs, with secrets masked.")
      .optional(),
  });
}

const deletionPolicy = z
  .enum(['Orphan', 'Delete'])
  .default('Delete')
  .describe('Whether deleting this object destroys its resources. It counts only while managementPolicies is ["*"].');

export function workspaceSpec(scope: Scope) {
  const defaultConfig = { ...(scope === 'Namespaced' && { kind: 'ClusterProviderConfig' }), name: 'default' };
  const config: z.ZodType<ConfigRef> = configRef[scope];
  return z
    .object({
      forProvider: forProvider(scope).meta({
        description: 'The module, its inputs and how tofu runs it.',
        'x-kubernetes-validations': [
          {
            rule: 'has(self.previewOf) ? has(oldSelf.previewOf) && self.previewOf == oldSelf.previewOf : !has(oldSelf.previewOf)',
            message: 'previewOf cannot be added, changed or removed',
          },
        ],
      }),
      providerConfigRef: config.default(defaultConfig).describe('The config that gives credentials and a backend.'),
      writeConnectionSecretToRef: z
        .object({ ...namespaceField(scope, 'Secret'), name: text('Name of the Secret.') })
        .describe('A Secret that receives every output, sensitive or not: strings as they are, other types as JSON.')
        .optional(),
      managementPolicies: z
        .array(z.enum(['Observe', 'Create', 'Update', 'Delete', 'LateInitialize', '*']))
        .default(['*'])
        .describe(
          'What the provider may do: plan (Observe), apply to an empty state (Create), apply to an existing one (Update), destroy (Delete). "*" allows all; an empty list pauses.',
        ),
      ...clusterOnly(scope, { deletionPolicy }),
    })
    .meta({
      description: 'What should exist.',
      'x-kubernetes-validations': [
        {
          rule: "!has(self.forProvider.previewOf) || self.managementPolicies == ['Observe']",
          message: 'previewOf needs managementPolicies: [Observe]',
        },
      ],
    });
}

export const workspaceStatus = z
  .object({
    atProvider: z
      .object({
        checksum: text('Not used. It is accepted so that objects written by other providers stay valid.').optional(),
        unrecorded: z
          .array(z.object({ address: text('Address of the resource.') }))
          .describe(
            "What an interrupted apply may have made without recording it in the state. The IDs are in the Workspace's record. Acknowledging clears the list.",
          )
          .optional(),
        ...activityFields,
        revision: text('The commit or digest of the module in use.').optional(),
        remoteSource: text('Where the module in use was downloaded from, with credentials masked.').optional(),
        tofuVersion: text('The version of tofu in use.').optional(),
        outputs: z
          .record(z.string(), anyJson)
          .describe('The outputs that the module does not mark sensitive, as JSON values.')
          .optional(),
      })
      .describe('What tofu last reported.')
      .optional(),
    conditions: conditions(
      'Synced: the last reconcile had no error. Ready: the resources have been made. UpToDate: they match the spec, or why not.',
    ).optional(),
    lastHandledReconcileAt: text('The last crossplane.io/reconcile-requested-at token that was acted on.').optional(),
    observedGeneration: count('The metadata.generation that the provider last worked on.').optional(),
  })
  .describe('What the provider found and did.');

export type WorkspaceSpec = z.infer<ReturnType<typeof workspaceSpec>>;
export type ForProvider = WorkspaceSpec['forProvider'];
export type ManagementPolicy = WorkspaceSpec['managementPolicies'][number];
export type WorkspaceStatus = z.infer<typeof workspaceStatus>;
export type AtProvider = NonNullable<WorkspaceStatus['atProvider']>;
