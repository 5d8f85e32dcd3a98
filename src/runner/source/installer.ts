import { existsSync } from 'node:fs';
import { mkdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { fingerprint } from '../../common/digest.ts';
import { Redactor } from '../../common/masking/redactor.ts';
import { type Address, archiveType, parameter, urlOf, withoutParameters } from '../../common/module-address.ts';
import { type Binary, isAtLeast } from '../tofu/binaries.ts';
import { CommandRunner } from '../tofu/command.ts';
import { TofuError } from '../tofu/diagnostics.ts';
import { satisfies } from '../tofu/versions.ts';
import { Access, type Offer } from './access.ts';
import { type Check, checkArchive, checkOci, checkRegistry, shortcut } from './checks.ts';
import { GIT_VARIABLES, unattendedGit } from './git-client.ts';
import { type GitCredentials, gitCredentials } from './git-credentials.ts';
import { checkLocalArchive } from './local.ts';
import type { Download, Job, Origin } from './origin.ts';
import { findSubdirectory } from './tree-files.ts';

interface Protocol {
  /** The config's variables that it can use, beside those of the network. */
  variables: RegExp[];
  /** It may be sent on to any other protocol. */
  forwards?: boolean;
  check?: Check;
  /** The parameter that names content which cannot change. */
  pinnedBy?: string;
}

const AWS = /^AWS_\w+$/;
const GOOGLE = /^(?:GOOGLE_\w+|GCE_METADATA_HOST|STORAGE_EMULATOR_HOST)$/;
const CLI = /^(?:TF_CLI_CONFIG_FILE|TF_TOKEN_.+|TF_REGISTRY_\w+|DOCKER_CONFIG|XDG_RUNTIME_DIR)$/;
const ANY = [AWS, GOOGLE, CLI, GIT_VARIABLES];
const ARCHIVE: Protocol = { variables: [], check: checkArchive };
const PROTOCOLS: Partial<Record<Address['getter'], Protocol>> = {
  registry: { variables: ANY, forwards: true, check: checkRegistry },
  oci: { variables: [CLI], check: checkOci, pinnedBy: 'digest' },
  s3: { variables: [AWS], pinnedBy: 'version' },
  gcs: { variables: [GOOGLE] },
  hg: { variables: [/^HG\w+$/] },
  file: { variables: [] },
};

/**
 * tofu evaluates a module that it has downloaded, and that fails for many a root module. Asked for a subdirectory
 * that does not exist, it stops just before, with one of these errors.
 */
const NOWHERE = '.no-such-directory';
const STOPPED_AFTER_DOWNLOAD = /^(?:Failed to expand subdir globs|Module subdirectory not found|Unreadable module dir)/;
const MODULES = '.terraform/modules';
const NAME = 'source';
const UNWANTED = /^TF_(?:CLI_ARGS|LOG|DATA_DIR|WORKSPACE|ENCRYPTION|PLUGIN_CACHE_DIR)/;

/** A package that `tofu get` downloads for us. */
export class InstallerOrigin implements Origin {
  readonly key: string;
  readonly pin: string | undefined;
  readonly check: Origin['check'];
  readonly #address: Address;
  readonly #tofu: Binary;
  readonly #access: Access;
  readonly #git: GitCredentials;

  constructor(address: Address, offer: Offer & { tofu: Binary }) {
    if (address.getter === 'oci' && !isAtLeast(offer.tofu, '1.10.0')) {
      throw new Error(`oci:// needs tofu 1.10 or later, and this is ${offer.tofu.version}`);
    }
    const protocol = PROTOCOLS[address.getter] ?? (archiveType(address) ? ARCHIVE : { variables: ANY, forwards: true });
    const { variables, forwards, check } = protocol;
    this.#address = address;
    this.#tofu = offer.tofu;
    this.#access = new Access(offer, variables);
    this.#git = gitCredentials(forwards ? offer.credentials : new Map(), undefined);
    this.key = fingerprint(address.getter, urlOf(address), this.#access.key, this.#git);
    this.pin = pinOf(address, protocol);
    const anyCheck =
      address.getter === 'file' ? checkLocalArchive(address) : check && shortcut(check, address, this.#access);
    this.check = this.pin ? undefined : anyCheck;
  }

  async download(job: Job): Promise<Download> {
    const directory = join(job.directory, 'caller');
    await mkdir(directory);
    const { address, env } = overPlainHttp(this.#address, this.#tofu);
    // In a file, the address and its secrets stay off the command line.
    const caller = JSON.stringify({ module: { [NAME]: moduleCall(address) } });
    await writeFile(join(directory, 'main.tf.json'), caller.replace(/([$%])\{/g, '$1$1{'));
    const said = await this.#get(directory, env, job);
    const root = join(directory, MODULES, NAME);
    if (this.#address.getter === 'registry') return installedFromRegistry(root, said);
    if (!existsSync(root)) throw new Error('there are no files at this address');
    return { directory: root, revision: this.#address.getter === 'oci' ? this.pin : undefined };
  }

  /** Returns what tofu printed. */
  async #get(directory: string, more: Record<string, string>, job: Job): Promise<string> {
    const env = await unattendedGit(this.#git, await this.#access.environment(job.directory), job);
    const runner = new CommandRunner({
      binary: this.#tofu,
      directory,
      scratch: job.directory,
      env: Object.fromEntries(Object.entries(env).filter(([name]) => !UNWANTED.test(name))),
      redactor: new Redactor(),
      errorFormat: 'plain',
    });
    const said: string[] = [];
    try {
      // Its temporary files count towards the limit, and go away with the job.
      await runner.run({
        args: ['get', '-json'],
        operation: 'get',
        env: { ...more, TMPDIR: job.directory },
        signal: job.signal,
        onMessage: (message) => said.push(message['@message']),
      });
    } catch (error) {
      if (!(error instanceof TofuError)) throw error;
      const failure = error.diagnostics.find(({ summary }) => !STOPPED_AFTER_DOWNLOAD.test(summary));
      if (failure) throw new Error(plainReason(failure.detail || failure.summary));
    }
    return said.join('\n');
  }
}

function pinOf(address: Address, { pinnedBy }: Protocol): string | undefined {
  if (address.getter === 'registry')
    return parameter(address, 'version')?.match(/^=?\s*v?(\d+\.\d+\.\d+[\w.+-]*)$/)?.[1];
  const checksum = parameter(address, 'checksum');
  if (checksum && !checksum.startsWith('file:')) return checksum;
  return pinnedBy && parameter(address, pinnedBy);
}

/** tofu 1.11 reaches another S3 service only over TLS, unless it takes it for AWS with an endpoint set. */
function overPlainHttp(address: Address, tofu: Binary): { address: Address; env: Record<string, string> } {
  const [, endpoint, path] = address.location.match(/^(http:\/\/[^/]+)(.*)$/) ?? [];
  if (address.getter !== 's3' || !endpoint || !satisfies(tofu.version, '1.11')) return { address, env: {} };
  const region = encodeURIComponent(parameter(address, 'region') ?? 'us-east-1');
  return {
    address: { ...address, location: `https://s3-${region}.amazonaws.com${path}` },
    env: { AWS_ENDPOINT_URL_S3: endpoint, AWS_IGNORE_CONFIGURED_ENDPOINT_URLS: 'false' },
  };
}

function moduleCall(address: Address): { source: string; version?: string | undefined } {
  const { getter } = address;
  if (getter === 'registry') {
    if (withoutParameters(address, 'version').query) throw new Error('a registry address takes only ?version=');
    return { source: `${address.location}//${NOWHERE}`, version: parameter(address, 'version') };
  }
  // A last slash would be read as half of the double one, and a prefix without it matches its neighbours too.
  const location = address.location.replace(/\/$/, getter === 's3' || getter === 'gcs' ? '%2F' : '');
  // tofu knows this format only by its long name.
  const query =
    archiveType(address) === 'tbz2'
      ? [withoutParameters(address, 'archive').query, 'archive=tar.bz2'].filter(Boolean).join('&')
      : address.query;
  const forced = location.startsWith(`${getter}:`) ? '' : `${getter}::`;
  return { source: forced + urlOf({ ...address, location: `${location}//${NOWHERE}`, query }) };
}

/**
 * The registry chooses the version, and may place the module in a subdirectory of the package. Having stopped early,
 * tofu has recorded neither, but has said both.
 */
async function installedFromRegistry(root: string, said: string): Promise<Download> {
  const revision = said.match(new RegExp(`^Downloading \\S+ (\\S+) for ${NAME}`, 'm'))?.[1];
  const place = said.match(new RegExp(`^(?:-|installing) ${NAME} in ${MODULES}/${NAME}/(.*)${NOWHERE}$`, 'm'))?.[1];
  if (place === undefined) throw new Error('tofu did not say where it put the module');
  return { directory: await findSubdirectory(root, place), revision };
}

/** Without the mentions of our calling module, and without what differs from one attempt to the next. */
function plainReason(detail: string): string {
  return detail
    .replace(/^Could not download module .*? source code from "[^"]*": (?:error downloading '[^']*': )?/s, '')
    .replace(/ ?(?:"source" )?\((?:from |at )?main\.tf\.json:\d+\)/g, '')
    .replaceAll(`//${NOWHERE}`, '')
    .replace(/\b(?:request|host) ?id: [^\s,]*,? ?/gi, '')
    .replace(/:\d+->/g, '->')
    .replace(/(getter|opentofu-module)-?\d+/g, '$1')
    .replace(/\*\w+\.\w+\s*$|,\s*$| after \d+ ms/g, '')
    .replace(/\s+/g, ' ')
    .trim();
}
