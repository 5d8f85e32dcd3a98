import * as z from 'zod';
import { clusterOnly, conditions, configRef, count, type Scope, text } from './common.ts';
import { environmentVariable } from './environment.ts';
import type { Kind } from './kinds.ts';
import { runnerSpec } from './runner-schema.ts';

const credential = z.object({
  filename: text(
    'Name of the file, written beside the module; any directory part is dropped. .tofurc becomes the CLI configuration, and .git-credentials serves git.',
  ),
  source: z
    .enum(['None', 'Secret', 'Environment', 'Filesystem'])
    .describe('Where the content comes from. None gives an empty file.'),
  secretRef: z
    .object({
      namespace: text('Namespace of the Secret. A namespaced ProviderConfig always reads its own instead.'),
      name: text('Name of the Secret.'),
      key: text('Key within the Secret. It is an error if the key is missing.'),
    })
    .describe('For source Secret: the key to read.')
    .optional(),
  env: z
    .object({ name: text('Name of the variable. One that is not set gives an empty file.') })
    .describe("For source Environment: a variable of the pod that runs tofu, which is the provider's or a runner.")
    .optional(),
  fs: z
    .object({ path: text('Path of the file.') })
    .describe("For source Filesystem: a file in the pod that runs tofu, which is the provider's or a runner.")
    .optional(),
});

const allowedNamespaces = z
  .array(
    z
      .string()
      .max(63)
      .regex(/^[a-z0-9*-]+$/),
  )
  .describe('The namespaces whose Workspaces may use this config, where * stands for any text. All when absent.');

export const configSpec = ({ kind, scope }: Kind) =>
  z
    .object({
      credentials: z.array(credential).describe('Files to put in the directory where tofu runs.').optional(),
      configuration: text('HCL that is added to each module, usually backend and provider blocks.').optional(),
      backendFile: text('Backend settings, given to tofu init as a -backend-config file.').optional(),
      env: z
        .array(environmentVariable(scope))
        .describe("Environment variables for tofu and for downloading the module. A Workspace's env overrides them.")
        .optional(),
      pluginCache: z
        .boolean()
        .default(true)
        .describe('Share one copy of each provider plugin. When false, each Workspace downloads its own.'),
      ...clusterOnly(scope, { runner: runnerSpec.optional() }),
      // The other cluster-scoped config serves only Workspaces that have no namespace.
      ...clusterOnly(kind === 'ClusterProviderConfig' ? scope : 'Namespaced', {
        allowedNamespaces: allowedNamespaces.optional(),
      }),
    })
    .describe('Settings for the Workspaces that refer to this config.');

export const configStatus = z
  .object({
    users: count('How many Workspaces use this config. It cannot be deleted while any does.').optional(),
    conditions: conditions('Terminating is True while deletion waits for Workspaces.').optional(),
  })
  .describe('Who depends on this config.');

export function usageFields(scope: Scope) {
  return z.object({
    providerConfigRef: configRef[scope].describe('The config in use.'),
    resourceRef: z
      .object({
        apiVersion: text('API version of the Workspace.'),
        kind: text('Always Workspace.'),
        name: text('Name of the Workspace.'),
        uid: text('UID of the Workspace.').optional(),
      })
      .describe('The Workspace that uses it.'),
  });
}

export type ConfigSpec = z.infer<ReturnType<typeof configSpec>>;
export type ConfigStatus = z.infer<typeof configStatus>;
export type Credential = z.infer<typeof credential>;
export type UsageFields = z.infer<ReturnType<typeof usageFields>>;
