import { LRUCache } from 'lru-cache';
import { fingerprint } from '../../common/digest.ts';
import { unlessAborted } from '../../common/interruption.ts';
import { mayOverrideProviders } from '../tofu/cli-config.ts';
import { meaningsOf } from '../tofu/variable-files.ts';
import { lockedPackages, type Package, Verifier } from './packages.ts';
import { Plugin } from './plugin.ts';
import { PluginProxy } from './plugin-proxy.ts';
import { ProcessGroup } from './process-group.ts';
import { SchemaStore } from './schemas.ts';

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
  /** Hash of its owner and its files. Validations are reused only within one scope. */
  scope: string;
}

/** The smallest providers measured have 20 MB. Even they gain, as tofu neither hashes them nor sets up TLS. */
const MIN_PACKAGE_BYTES = 16 << 20;

const MAX_VALIDATION_BYTES = 8 << 20;

/**
 * Stands between tofu and its providers, and answers the two calls that are the same in every plan: the schema, and
 * the validation of a provider's configuration. All others go to real plugins.
 */
export class Relay {
  readonly #minPackageBytes: number;
  readonly #schemas: SchemaStore;
  readonly #verifier = new Verifier();
  readonly #validations = new LRUCache<string, string>({ maxSize: MAX_VALIDATION_BYTES });

  constructor(options: RelayOptions) {
    this.#minPackageBytes = options.minPackageBytes ?? MIN_PACKAGE_BYTES;
    this.#schemas = new SchemaStore(options.directory);
  }

  /** The providers to relay. None, if that would not pay or tofu may not go by the lock file. */
  async select({ directory, dataDirectory, env }: RelayTarget): Promise<Package[]> {
    const packages = await lockedPackages(directory, dataDirectory);
    // Small ones come along. Started by tofu, they would pass our sockets on to any tofu that they run themselves.
    const pays = packages.some(({ bytes }) => bytes >= this.#minPackageBytes);
    return pays && !(await mayOverrideProviders(directory, env)) ? packages : [];
  }

  /** Runs `command` with the variables that lead tofu here. Any fault of the relay's fails it, whatever tofu says. */
  async run<T>(
    target: RelayTarget,
    packages: Package[],
    signal: AbortSignal,
    command: (env: Record<string, string>) => Promise<T>,
  ): Promise<T> {
    signal.throwIfAborted();
    const { directory, env, scope } = target;
    const variables = await meaningsOf(env, directory, (name) => isForPlugins(name, env));
    const group = await ProcessGroup.open();
    const proxy = new PluginProxy(group);
    try {
      for (const provider of packages) {
        const launch = { executable: provider.executable, directory, env, group };
        const hash = await unlessAborted(this.#verifier.verify(provider), signal);
        const schema = await unlessAborted(
          this.#schemas.get(fingerprint(hash, variables), () => Plugin.start(launch)),
          signal,
        );
        const validationScope = fingerprint(hash, scope, directory, env);
        await proxy.listen(provider.address, { launch, schema, validations: this.#validations, validationScope });
      }
      const result = await command(proxy.env);
      if (proxy.fault) throw proxy.fault;
      return result;
    } finally {
      await unlessAborted(proxy.close(), signal).catch(() => {});
      await group.close();
    }
  }
}

/** Whether a provider's schema may depend on the variable. The pod's own are the same for all, and tofu's are not for it. */
function isForPlugins(name: string, env: RelayTarget['env']): boolean {
  return env[name] !== process.env[name] && !/^(TF_VAR_|TF_CLI_|TF_WORKSPACE$|PWD$|GIT_|SSH_)/.test(name);
}
