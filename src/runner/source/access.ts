import { access, constants, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { fingerprint, sha256 } from '../../common/digest.ts';

export interface Offer {
  credentials: ReadonlyMap<string, Buffer>;
  env: Record<string, string>;
}

const NETWORK_VARIABLES = /^(?:(?:https?|all|no)_proxy|SSL_CERT_(?:FILE|DIR)|NETRC|HOME|XDG_CONFIG_HOME)$/i;

/** A credential file of such a name needs no variable to point at it. */
const IMPLIED_FILES = { NETRC: '.netrc', TF_CLI_CONFIG_FILE: '.tofurc' };

/**
 * The part of a config's variables and files that one protocol can use. A download gets nothing else of the config,
 * which is why it can be shared by all who have the same part.
 */
export class Access {
  readonly key: string;
  readonly #variables: [string, string][];
  readonly #files = new Map<string, Buffer>();

  constructor({ credentials, env }: Offer, usable: RegExp[]) {
    const implied = Object.entries(IMPLIED_FILES).filter(([, file]) => credentials.has(file));
    this.#variables = Object.entries({ ...podEnvironment(), ...env, ...Object.fromEntries(implied) })
      .filter(([name]) => [...usable, NETWORK_VARIABLES].some((pattern) => pattern.test(name)))
      .sort(([a], [b]) => (a < b ? -1 : 1));
    for (const [name, value] of this.#variables) {
      const content = credentials.get(value.replace(/^\.\//, ''));
      if (content) this.#files.set(name, content);
    }
    this.key = fingerprint(this.#variables, [...this.#files.values()].map(sha256));
  }

  /** A whole environment. A variable that names a credential file points at a copy of it under `directory`. */
  async environment(directory: string): Promise<Record<string, string>> {
    const env = { ...podEnvironment(), ...Object.fromEntries(this.#variables) };
    // Under an arbitrary uid HOME is unset or someone else's, and tofu's search for .netrc fails the download.
    if (!(await canEnter(env.HOME))) env.HOME = directory;
    for (const [name, content] of this.#files) {
      const path = join(directory, `credential-${encodeURIComponent(name)}`);
      await writeFile(path, content, { mode: 0o600 });
      env[name] = path;
    }
    return env;
  }
}

function canEnter(directory = ''): Promise<boolean> {
  return access(directory, constants.X_OK).then(
    () => true,
    () => false,
  );
}

function podEnvironment(): Record<string, string> {
  return process.env as Record<string, string>;
}
