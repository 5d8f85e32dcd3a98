import { execFileSync } from 'node:child_process';
import { resolve } from 'node:path';

/** Every program that the tests and `npm start` run, with its version and where it comes from. */
export const pins = {
  tofu: tofuUnderTest(),
  /** The default of release 1.0, and the last that conda-forge has. */
  formerTofu: tofu('tofu', '1.11.5'),
  oldTofu: tofu('tofu-1.9.1', '1.9.1'),
  etcd: etcd(),
  kubeApiserver: kubernetes('kube-apiserver', 'server'),
  kubeControllerManager: kubernetes('kube-controller-manager', 'server'),
  kubectl: kubernetes('kubectl', 'client'),
  rclone: rclone(),
  crane: crane(),
  random: provider('random', '3.7.2'),
  oldRandom: provider('random', '3.6.3'),
  local: provider('local', '2.5.3'),
  time: provider('time', '0.13.1'),
  external: provider('external', '2.3.5'),
  /** Speaks protocol 6. */
  helm: provider('helm', '3.1.2'),
  /** Speaks protocol 5, and lacks the GetProviderSchemaOptional capability. */
  oldHelm: provider('helm', '2.9.0'),
  kubernetes: provider('kubernetes', '3.1.0'),
  /** This is cyrilgdn/postgresql. The mirror has it as hashicorp/postgresql, so a module need not name its source. */
  postgresql: provider(
    'postgresql',
    '1.26.0',
    'https://github.com/cyrilgdn/terraform-provider-postgresql/releases/download/v1.26.0',
  ),
} satisfies Record<string, Pin>;

/** OpenSSH's makers publish only source code, so without conda the system's own sshd is used. */
export const sshPins = {
  sshd: condaOnly('sshd', 'openssh', '10.5p1', 'bin/sshd'),
  nssWrapper: condaOnly('libnss_wrapper.so', 'nss_wrapper', '1.1.16', 'lib/libnss_wrapper.so'),
};

/** PostgreSQL's makers publish only source code, so without conda the system's own server is used. */
export const postgresPin = condaOnly('postgres', 'postgresql', '18.6', 'bin/postgres');

/** Only the benchmark and the check of backends need it, and it takes conda. */
export const motoPin = condaOnly('moto_server', 'moto', '5.1.22', 'bin/moto_server');

/** conda-forge's prometheus package has only the server, so `ensurePromtool` has another source in its place. */
export const promtoolPin = promtool();

/** Only the packaging tests need these, and install them. */
export const packagingPins = { node: node(), actionlint: actionlint() };

/** Only `npm run test:cluster` needs these. */
export const nodePins = { kubelet: kubernetes('kubelet', 'node'), scheduler: kubernetes('kube-scheduler', 'server') };

export type ToolName = keyof typeof pins;

export interface Pin {
  /** The command's name, or the provider's type. */
  name: string;
  version: string;
  kind: 'command' | 'provider';
  /** An executable that is there already, so that nothing is installed. */
  path?: string;
  /** Absent for a tool that conda-forge lacks, which must be installed without conda. */
  conda?: CondaPackage;
  /** Gives nothing for a platform that the makers do not build for. Absent for a conda-only tool. */
  release?: (platform: Platform) => Release | undefined;
}

export interface CondaPackage {
  name: string;
  version: string;
  /** The executable's path in the conda prefix. */
  file: (platform: Platform) => string;
  /** Go programs run alone. Anything else needs its libraries installed beside it. */
  needsDependencies?: boolean;
}

export interface Release {
  url: string;
  /** A `sha256sum` listing, or a file that holds only the digest. */
  checksumsUrl: string;
  /** Matches the executable's base name in a .zip or .tar.gz. Absent when the download is the executable. */
  member?: RegExp;
}

/** In Go's words, which all of these makers use. */
export interface Platform {
  os: 'linux' | 'darwin';
  arch: 'amd64' | 'arm64';
}

/** TOFU_BIN names an executable, and TOFU_VERSION a release. */
function tofuUnderTest(): Pin {
  const { TOFU_BIN: given, TOFU_VERSION: version, INIT_CWD: userDirectory = '.' } = process.env;
  if (!given) return tofu('tofu', version || '1.11.5');
  const path = resolve(userDirectory, given);
  return {
    ...tofu(
      'tofu',
      JSON.parse(execFileSync(path, ['version', '-json'], { encoding: 'utf8', env: {} })).terraform_version,
    ),
    path,
  };
}

function tofu(name: string, version: string): Pin {
  const base = `https://github.com/opentofu/opentofu/releases/download/v${version}/tofu_${version}`;
  return {
    name,
    version,
    kind: 'command',
    conda: { name: 'opentofu', version, file: () => 'bin/tofu' },
    release: ({ os, arch }) => ({
      url: `${base}_${os}_${arch}.zip`,
      checksumsUrl: `${base}_SHA256SUMS`,
      member: /^tofu$/,
    }),
  };
}

function etcd(): Pin {
  const version = '3.5.21';
  const base = `https://github.com/etcd-io/etcd/releases/download/v${version}`;
  return {
    name: 'etcd',
    version,
    kind: 'command',
    // conda-forge stops at 3.4, whose own releases do not support arm64.
    conda: { name: 'etcd', version: '3.4.16', file: () => 'bin/etcd' },
    release: ({ os, arch }) => ({
      url: `${base}/etcd-v${version}-${os}-${arch}.${os === 'linux' ? 'tar.gz' : 'zip'}`,
      checksumsUrl: `${base}/SHA256SUMS`,
      member: /^etcd$/,
    }),
  };
}

function kubernetes(name: string, side: 'server' | 'node' | 'client'): Pin {
  const version = '1.34.3';
  return {
    name,
    version,
    kind: 'command',
    conda: { name: `kubernetes-${side}`, version, file: () => `bin/${name}` },
    release: ({ os, arch }) => {
      if (side !== 'client' && os !== 'linux') return undefined;
      const url = `https://dl.k8s.io/release/v${version}/bin/${os}/${arch}/${name}`;
      return { url, checksumsUrl: `${url}.sha256` };
    },
  };
}

/** The S3 server. */
function rclone(): Pin {
  const version = '1.73.3';
  const base = `https://github.com/rclone/rclone/releases/download/v${version}`;
  return {
    name: 'rclone',
    version,
    kind: 'command',
    conda: { name: 'rclone', version, file: () => 'bin/rclone' },
    release: ({ os, arch }) => ({
      url: `${base}/rclone-v${version}-${os === 'darwin' ? 'osx' : os}-${arch}.zip`,
      checksumsUrl: `${base}/SHA256SUMS`,
      member: /^rclone$/,
    }),
  };
}

/** The OCI registry. */
function crane(): Pin {
  const version = '0.21.6';
  const base = `https://github.com/google/go-containerregistry/releases/download/v${version}`;
  const names = { linux: 'Linux', darwin: 'Darwin', amd64: 'x86_64', arm64: 'arm64' };
  return {
    name: 'crane',
    version,
    kind: 'command',
    conda: { name: 'crane', version, file: () => 'bin/crane' },
    release: ({ os, arch }) => ({
      url: `${base}/go-containerregistry_${names[os]}_${names[arch]}.tar.gz`,
      checksumsUrl: `${base}/checksums.txt`,
      member: /^crane$/,
    }),
  };
}

/** The image's major version. */
function node(): Pin {
  const version = '24.16.0';
  const base = `https://nodejs.org/dist/v${version}`;
  return {
    name: 'node',
    version,
    kind: 'command',
    conda: { name: 'nodejs', version, file: () => 'bin/node', needsDependencies: true },
    release: ({ os, arch }) => ({
      url: `${base}/node-v${version}-${os}-${arch === 'amd64' ? 'x64' : arch}.tar.gz`,
      checksumsUrl: `${base}/SHASUMS256.txt`,
      member: /^node$/,
    }),
  };
}

function actionlint(): Pin {
  const version = '1.7.12';
  const base = `https://github.com/rhysd/actionlint/releases/download/v${version}/actionlint_${version}`;
  return {
    name: 'actionlint',
    version,
    kind: 'command',
    conda: { name: 'actionlint', version, file: () => 'bin/actionlint' },
    release: ({ os, arch }) => ({
      url: `${base}_${os}_${arch}.tar.gz`,
      checksumsUrl: `${base}_checksums.txt`,
      member: /^actionlint$/,
    }),
  };
}

function promtool(): Pin {
  const version = '2.42.0';
  const base = `https://github.com/prometheus/prometheus/releases/download/v${version}`;
  return {
    name: 'promtool',
    version,
    kind: 'command',
    release: ({ os, arch }) => ({
      url: `${base}/prometheus-${version}.${os}-${arch}.tar.gz`,
      checksumsUrl: `${base}/sha256sums.txt`,
      member: /^promtool$/,
    }),
  };
}

function condaOnly(name: string, condaName: string, version: string, file: string): Pin {
  const conda = { name: condaName, version, file: () => file, needsDependencies: true };
  return { name, version, kind: 'command', conda };
}

/** `releaseUrl` is the directory of the downloads, for a provider that HashiCorp does not publish. */
function provider(name: string, version: string, releaseUrl?: string): Pin {
  const program = `terraform-provider-${name}`;
  const base = `${releaseUrl ?? `https://releases.hashicorp.com/${program}/${version}`}/${program}_${version}`;
  return {
    name,
    version,
    kind: 'provider',
    conda: {
      name: program,
      version,
      file: ({ os, arch }) =>
        `plugins/registry.terraform.io/hashicorp/${name}/${version}/${os}_${arch}/${program}_v${version}`,
    },
    release: ({ os, arch }) => ({
      url: `${base}_${os}_${arch}.zip`,
      checksumsUrl: `${base}_SHA256SUMS`,
      member: /^terraform-provider-/,
    }),
  };
}
