/** What the generator edits. It is plain data, so that a rollback is a copy of an earlier value. */
export interface Model {
  resources: Resource[];
  children: Child[];
  outputs: Output[];
  /** The providers that have a second configuration with the alias `other`. */
  aliases: string[];
  /** Root module blocks that nothing else refers to, as HCL: `moved`, `removed`, `check` and data sources. */
  blocks: string[];
  variables: Variables;
  encryption?: Encryption;
  fault?: 'syntax' | 'passphrase';
}

export type ResourceType = 'terraform_data' | 'random_uuid' | 'local_file' | 'time_static';

export type Repetition = { count: number } | { keys: string[] } | { enabled: boolean };

export interface Resource {
  /** Stays the same when the resource is moved. A resource refers only to lower numbers, which rules out cycles. */
  number: number;
  type: ResourceType;
  name: string;
  /** The name of the child module that declares it. */
  child?: string;
  repetition?: Repetition;
  /** An HCL expression. */
  value: string;
  /** Raising it forces a replacement. */
  version: number;
  usesAlias?: boolean;
  isImported?: boolean;
  /** These three hold the number of another resource, and are ignored once that has left the module. */
  dependsOn?: number;
  refersTo?: number;
  replaceTriggeredBy?: number;
  createBeforeDestroy?: boolean;
  ignoresChanges?: boolean;
  preventsDestroy?: boolean;
  /** Where its provisioner gets the ephemeral value that it writes to the ledger. */
  ephemeral?: 'variable' | 'resource';
  fault?: 'provisioner' | 'precondition' | 'postcondition';
}

export interface Child {
  name: string;
  repetition?: Repetition;
}

export interface Output {
  name: string;
  /** An HCL expression, or the number of the resource whose IDs it gives. */
  value: string | number;
  isSensitive: boolean;
}

export interface Variables {
  /** Given on the command line. */
  text: string;
  /** Given in `varmap`. */
  list: unknown[];
  /** JSON text, so that its numbers stay exact. It is given in a Secret, like the two below. */
  json: string;
  secret: string;
  token: string;
}

/** Keys are numbered from 1. */
export type Key = number | 'unencrypted';

export interface Encryption {
  key: Key;
  fallback?: Key;
}

/** Something that happens between two applies and is no edit of the module. */
export type Incident =
  | { kind: 'delete-files' | 'overwrite-files'; prefix: string }
  | { kind: 'change-setting'; content: string }
  | { kind: 'begin-outage' | 'end-outage' | 'lose-disk' };

export interface Setup {
  scope: 'cluster' | 'namespaced';
  source: 'inline' | 'directory' | 'git';
  state: 'kept' | 'backend';
  /** Providers and encryption make every tofu command several times dearer, so only some series have them. */
  hasProviders: boolean;
  hasEncryption: boolean;
}

export interface Step {
  operation: 'apply' | 'destroy';
  edits: { kind: string; detail: string }[];
  model: Model;
  incidents: Incident[];
}

export interface Series {
  setup: Setup;
  steps: Step[];
}

export function providerOf({ type }: Resource): string {
  return type.split('_')[0];
}

export function addressOf({ child, type, name }: Resource): string {
  return `${child ? `module.${child}.` : ''}${type}.${name}`;
}

export function passphraseOf(key: number): string {
  return `the-passphrase-of-key-${key}`;
}
