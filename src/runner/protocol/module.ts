import type { Secrets } from '../../common/masking/redactor.ts';
import type { AllowLists } from '../../policy/engine/allow-lists.ts';

/** The names of the files that make up a module, without the overrides that a runner adds. */
export const CONFIGURATION_FILE = /^(?!zzz-crossplane)[^.].*\.(tf|tofu)(\.json)?$/;

// If they are among the generated files, tofu is pointed at them. The names are the original provider's.
export const BACKEND_FILE = 'crossplane.remote.tfbackend';
export const CLI_CONFIG_FILE = '.tofurc';

export type GeneratedFile = [name: string, content: Buffer];

/** A credential that the runner's own environment or file system has. */
export type CredentialSource = { variable: string } | { file: string };

/** An archive that Flux serves. */
export interface Artifact {
  url: string;
  digest: string;
  revision: string;
}

/** Where the module is downloaded from. */
export type ModuleSource = {
  /** `forProvider.module` as the user wrote it. */
  address: string;
  /** When the copy on disk will do, if it came from the same address. */
  reuse: 'always' | 'ifUnreachable' | 'never';
} & (
  | { kind: 'Remote' }
  /** Not finding the artifact is an error only if the copy on disk will not do. */
  | { kind: 'Flux'; artifact: Artifact | { problem: string } }
);

/** All that goes into a directory. */
export interface ModuleSpec {
  /** Absent if the whole module is among `files`. */
  source: ModuleSource | undefined;
  /** Hash of the module's address or text. Of several first inits of one module, one downloads the providers. */
  moduleHash: string;
  entrypoint: string;
  /** What to write into the directory where tofu runs. */
  files: GeneratedFile[];
  /** The config's credentials, which are among `files` too. */
  credentials: GeneratedFile[];
  /** The config's and the Workspace's, on top of the runner's own environment. */
  env: Record<string, string>;
  /** The config's alone. A Workspace's env is meant for its resources, and would change who downloads the module. */
  downloadEnv: Record<string, string>;
  /** -var and -var-file options, weakest first. */
  variables: string[];
  args: Record<'init' | 'plan' | 'apply' | 'destroy', string[] | undefined>;
  secrets: Secrets;
  pluginCache: boolean;
  tofuVersion: string | undefined;
  tofuWorkspace: string;
  /** The provider versions that tofu selected earlier. They are used unless the user supplies others. */
  lockFile: { text: string; platform: string } | undefined;
  /** The tofu workspace most likely does not exist yet. */
  isNew: boolean;
  /** The last reconcile failed, so an earlier init holds only if not even a variable has changed. */
  isRetry: boolean;
  /** No state may be pushed. */
  planOnly: boolean;
  /** Nothing is planned with a nested module or a provider that one of these lacks. */
  allowLists?: AllowLists[] | undefined;
}

/** What is known of a module once init has run. */
export interface ModuleInfo {
  /** A commit or a digest. */
  revision: string | undefined;
  tofuVersion: string;
  /** What is odd about the choice of that version. */
  versionWarnings: string[];
  /** Links in the module that lead outside it, and were left out. */
  outsideLinks: string[];
  /** The type of the backend that the module declares, if any. */
  backend: string | undefined;
  /** Where the state is, if that backend is `local`. */
  stateFile?: string | undefined;
  /** Hash of what an apply writes into the state even if no resource changes. It is the same in every pod. */
  configurationHash: string;
  isEncrypted: boolean;
  /** How tofu may sign a backend's lock. */
  lockSignatures: string[];
}

/** What the reconciler knows of the state that a change of backend may have left behind. */
export interface BackendChange {
  hadState: boolean;
  lineage: string | undefined;
  /** The last serial that was seen. */
  serial: number;
  mayMove: boolean;
}

/** The state that a preview plans on a copy of. */
export interface StateOrigin {
  /** `content`: it comes with the call. `backend`: the one that the module declares, which is only read. */
  from: 'content' | 'backend' | 'nowhere';
  /** The UID of the directory in which it was made. Its path is in the state wherever a module uses `path.cwd`. */
  uid: string | undefined;
}

export interface PreviewInfo extends ModuleInfo {
  /** The words of the module by which its plan can depend on the directory that it runs in. */
  directoryWords: string[];
}
