import * as z from 'zod';
import { conditions, text } from './common.ts';

const patterns = (description: string) => z.array(z.string().min(1).max(1024)).max(200).describe(description);

const labelRequirement = z
  .object({
    key: text('Name of the label.'),
    operator: z.enum(['In', 'NotIn', 'Exists', 'DoesNotExist']).describe('What must be true of it.'),
    values: z.array(z.string()).describe('For In and NotIn: the values.').optional(),
  })
  .meta({
    'x-kubernetes-validations': [
      {
        rule: "(self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)",
        message: 'In and NotIn need values, and Exists and DoesNotExist take none',
      },
    ],
  });

const match = z
  .object({
    namespaces: patterns(
      'Names, where * stands for any text. No cluster-scoped Workspace is in one. A tenant cannot leave this match.',
    )
      .min(1)
      .optional(),
    labelSelector: z
      .object({
        matchLabels: z.record(z.string(), z.string()).describe('Labels that it must have.').optional(),
        matchExpressions: z.array(labelRequirement).max(50).describe('Requirements that must all hold.').optional(),
      })
      .describe("The Workspace's own labels, which whoever edits it can change.")
      .optional(),
    configs: patterns('The config that it uses, as NAME or KIND/NAME, where * stands for any text.').min(1).optional(),
  })
  .describe('The Workspaces that the policy is for. Each field that is set must match. All when absent.');

const rule = z.object({
  name: text('Names the rule in messages.').min(1).max(63),
  resourceTypes: patterns('The types that it looks at, where * stands for any text. All when absent.')
    .min(1)
    .optional(),
  actions: z
    .array(z.enum(['create', 'update', 'delete', 'import', 'forget']))
    .min(1)
    .describe('The changes that it looks at. By default create and update. A replacement is both, and a delete.')
    .optional(),
  expression: text(
    'CEL that must be true of each such change. It sees address, resourceType, actions, before, after and workspace.',
  )
    .min(1)
    .max(10_000),
  message: text('What people read if it is not.').max(500).optional(),
  effect: z
    .enum(['Deny', 'RequireApproval', 'Warn'])
    .describe('What follows if it is false or fails. Deny when absent.')
    .optional(),
  onUnknown: z
    .enum(['Deny', 'RequireApproval', 'Warn', 'Allow'])
    .describe('What follows if it depends on a value that is known only after apply. By default the effect.')
    .optional(),
});

export const policySpec = z
  .object({
    match: match.optional(),
    rules: z
      .array(rule)
      .max(100)
      .meta({
        description: 'What each change in a plan must satisfy.',
        'x-kubernetes-list-type': 'map',
        'x-kubernetes-list-map-keys': ['name'],
      })
      .optional(),
    allowedSources: patterns(
      'Where modules, nested ones too, may come from: addresses in which * stands for any text, Inline, ConfigMap or Flux. Any when absent.',
    ).optional(),
    allowedProviders: patterns(
      'The providers that may run, such as hashicorp/aws, where * stands for any text. Any when absent.',
    ).optional(),
  })
  .describe('What Workspaces may do.');

export const policyStatus = z
  .object({ conditions: conditions('Ready: every expression is valid, or what is wrong with which.').optional() })
  .describe('What the provider makes of the policy.');

export type PolicySpec = z.infer<typeof policySpec>;
export type PolicyStatus = z.infer<typeof policyStatus>;
