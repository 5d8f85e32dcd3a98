import { fingerprint } from '../../common/digest.ts';
import { unlessAborted } from '../../common/interruption.ts';
import { mayOverrideProviders } from '../tofu/cli-config.ts';
import { meaningsOf } from '../tofu/variable-files.ts';
import { Attachment } from './attachment.ts';
import { lockedPackages, type Package, Verifier } from './packages.ts';
import { Plugin, withoutLogs } from './plugin.ts';
import { PluginPool } from './plugin-pool.ts';
import { ProcessGroup } from './process-group.ts';
import { SchemaStore } from './schemas.ts';
import { Validations } from './validations.ts';

export interface RelayOptions {
  /** Where schemas are kept. */
  directory: string;
  /** The size from which a module's largest provider makes the relay pay. */
  minPackageBytes?: number;
}

/** An initialized directory, and how tofu runs in it. */
export interface RelayTarget {
  directory: string;
  dataDirectory: string;
  env: Readonly<Record<string, string>>;
}

/** One tofu command in that directory. */
export interface RelayedCommand extends RelayTarget {
  packages: Package[];
  /** The resource types that it may need are among these. */
  words: ReadonlySet<string>;
  /** Hash of the files that a plugin may read. Validations are reused only where those are the same. */
  filesHash: string;
  /** Added to the plugins' environment, and no part of any key. */
  labels?: Record<string, string | undefined> | undefined;
  /** Gets a way to read what a plugin has printed in a crash. Without it, their logs are not read, which is cheaper. */
  addCrashReader?: ((crash: () => string) => void) | undefined;
}

/** The smallest providers measured have 20 MB. Even they gain, as tofu neither hashes them nor sets up TLS. */
const MIN_PACKAGE_BYTES = 16 << 20;
/** Another release, on the same volume, may keep other things in a schema file. */
const SCHEMA_FILE_VERSION = 2;
/** These are meant for tofu and git, or name the place, and would keep any two Workspaces or pods from sharing a schema. */
const NOT_FOR_PLUGINS = /^(TF_VAR_|TF_CLI_|GIT_|SSH_|(TF_WORKSPACE|PWD|HOSTNAME|POD_NAME)$)/;

/**
 * Stands between tofu and its providers, and answers the calls that are the same in every command: those for schemas,
 * and the validations of a plugin that is not configured. All others go to real plugins.
 */
export class Relay {
  readonly #minPackageBytes: number;
  readonly #schemas: SchemaStore;
  readonly #verifier = new Verifier();
  readonly #validations = new Validations();

  constructor(options: RelayOptions) {
    this.#minPackageBytes = options.minPackageBytes ?? MIN_PACKAGE_BYTES;
    this.#schemas = new SchemaStore(options.directory);
  }

  /** The providers to relay. None, if that would not pay, or would keep from users what they have asked tofu for. */
  async select({ directory, dataDirectory, env }: RelayTarget): Promise<Package[]> {
    const packages = await lockedPackages(directory, dataDirectory);
    // Small ones come along. Started by tofu, they would pass our sockets on to any tofu that they run themselves.
    const pays = packages.some(({ bytes }) => bytes >= this.#minPackageBytes);
    const wantsLogs = !/^(off)?$/i.test(env.TF_LOG_PROVIDER || env.TF_LOG || '');
    return pays && !wantsLogs && !(await mayOverrideProviders(directory, env)) ? packages : [];
  }

  /** Gets ready for one command. The caller closes the attachment once that has ended. */
  async attach(command: RelayedCommand, signal: AbortSignal): Promise<Attachment> {
    signal.throwIfAborted();
    const { directory, env, packages, words, filesHash, labels, addCrashReader } = command;
    const variables = await meaningsOf(env, directory, (name) => !NOT_FOR_PLUGINS.test(name));
    const group = await ProcessGroup.open(signal);
    const attachment = new Attachment(group);
    try {
      for (const provider of packages) {
        const pluginEnv = { ...withoutLogs(provider.address), ...env, ...labels };
        const launch = { executable: provider.executable, directory, env: pluginEnv, group, addCrashReader };
        const hash = await unlessAborted(this.#verifier.verify(provider), signal);
        const id = fingerprint(SCHEMA_FILE_VERSION, hash, variables);
        const schema = await unlessAborted(
          this.#schemas.get(id, words, () => Plugin.start(launch)),
          signal,
        );
        await attachment.listen(provider.address, {
          schema,
          plugins: new PluginPool(launch, schema),
          validations: this.#validations,
          validationScope: fingerprint(id, filesHash),
        });
      }
      return attachment;
    } catch (error) {
      await attachment.close(signal);
      throw error;
    }
  }
}
