import * as z from 'zod';
import { configRef } from '../api/common.ts';
import { workspaceSpec } from '../api/workspace-schema.ts';
import type { Json } from '../common/json.ts';
import { maskAddresses } from '../common/masking/redactor.ts';
import { parseAddress } from '../common/module-address.ts';
import { problemsWith } from '../common/validation.ts';

const LABEL = '[a-z0-9]([-a-z0-9]*[a-z0-9])?';
/** Crossplane puts the name of a Composition into a label. */
const MAX_NAME_LENGTH = 63;

const CREDENTIAL =
  'it seems to have a credential, which would end up in the Composition. Give that to the config instead';

const names = (description: string) => z.array(z.string()).describe(description).optional();
const forProvider = workspaceSpec('Namespaced').shape.forProvider.omit({
  source: true,
  module: true,
  inlineFormat: true,
  previewOf: true,
  vars: true,
  varmap: true,
  varFiles: true,
  varsFrom: true,
});

/** What a platform team chooses of a generated API. */
export const settingsSchema = z.object({
  module: z
    .string({ error: 'name a module' })
    .refine(hasNoCredential, CREDENTIAL)
    .describe('An address, or a directory relative to this file.'),
  address: z
    .string()
    .refine(isAddress, 'it must be a module address or an absolute path')
    .refine(hasNoCredential, CREDENTIAL)
    .describe('Where the cluster gets the module, if `module` is a directory.')
    .optional(),
  group: z
    .string({ error: 'give one, such as --group db.example.org' })
    .regex(new RegExp(`^${LABEL}(\\.${LABEL})+$`), 'it must be a domain in lower case, such as db.example.org')
    .refine((group) => !/(^|\.)(k8s|kubernetes|crossplane)\.io$/.test(group), 'that domain belongs to another project')
    .describe('The API group.'),
  kind: z
    .string({ error: 'give one, such as --kind Database' })
    .regex(/^[A-Z][A-Za-z0-9]*$/, 'it must be letters and digits, and begin with a capital, such as Database')
    .describe('The kind.'),
  plural: z
    .string()
    .regex(/^[a-z][a-z0-9]*$/, 'it must be letters and digits in lower case')
    .describe('The plural of the kind, if it is irregular.')
    .optional(),
  version: z
    .string()
    .regex(/^v\d+((alpha|beta)\d+)?$/, 'it must look like v1 or v1beta1')
    .describe('The API version. By default v1alpha1.')
    .optional(),
  description: z.string().describe('What `kubectl explain` says of the kind.').optional(),
  expose: names('If given, only these variables become fields.'),
  hide: names("Variables that keep the module's default, and outputs, as `output.NAME`, that stay out of the status."),
  fix: z
    .record(z.string(), z.custom<Json>())
    .describe(
      "Variables with the values that they always have. A sensitive one takes `{name, key}` of a Secret in the object's namespace.",
    )
    .optional(),
  secrets: names('Variables to treat as sensitive, although the module does not say so.'),
  rename: z
    .record(z.string(), z.string().regex(/^[a-z][A-Za-z0-9]*$/, 'it must be a name in camel case'))
    .describe('Other names for fields, by `VARIABLE`, `VARIABLE.ATTRIBUTE` or `output.NAME`.')
    .optional(),
  providerConfigRef: configRef.Namespaced.describe(
    'The config. By default the ClusterProviderConfig `default`.',
  ).optional(),
  forProvider: forProvider
    .partial()
    .describe('Fields of each Workspace, such as `requireApproval`. Not its module or variables.')
    .optional(),
  labels: z.record(z.string(), z.string()).describe('For the Composition, and so for its revisions.').optional(),
  updatePolicy: z
    .enum(['Automatic', 'Manual'])
    .describe('Whether objects follow a new revision of the Composition by default.')
    .optional(),
  allowAnyExternalName: z
    .boolean()
    .describe('Lets an object take over a state that was not made in its own namespace.')
    .optional(),
});

export type Settings = z.infer<typeof settingsSchema> & { plural: string; version: string };

export function settingsOf(given: object): Settings {
  const problems = problemsWith(settingsSchema, given);
  if (problems.length > 0) throw new Error(problems.join('; '));
  const settings = given as z.infer<typeof settingsSchema>;
  const { group, kind, plural = pluralOf(kind), version = 'v1alpha1' } = settings;
  if (`${plural}.${group}`.length > MAX_NAME_LENGTH)
    throw new Error(`${plural}.${group} is longer than the ${MAX_NAME_LENGTH} characters that Crossplane allows`);
  return { ...settings, plural, version };
}

function hasNoCredential(address: string): boolean {
  // The name of an ssh user is no secret.
  const plain = address.replace(/(ssh:\/\/)[^/:@]+@/, '$1');
  return maskAddresses(plain) === plain;
}

function isAddress(text: string): boolean {
  try {
    return Boolean(parseAddress(text));
  } catch {
    return false;
  }
}

function pluralOf(kind: string): string {
  return `${kind.toLowerCase()}s`.replace(/(s|x|z|ch|sh)s$/, '$1es').replace(/([^aeiou])ys$/, '$1ies');
}
