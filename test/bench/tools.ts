import { currentInstallation, ensureTools } from '../../src/dev/tools/index.ts';
import { installedPath, installMissing, mirrorPath } from '../../src/dev/tools/install.ts';
import { motoPin, type Pin } from '../../src/dev/tools/pins.ts';
import { ensurePackagingTool } from '../package/tools.ts';

const AWS_VERSION = '6.46.0';

/** Not in tools/pins.ts, since they take gigabytes that `npm test` has no use for. */
export const awsPins = {
  aws: {
    name: 'aws',
    version: AWS_VERSION,
    kind: 'provider',
    conda: {
      name: 'terraform-provider-aws',
      version: AWS_VERSION,
      file: ({ os, arch }) =>
        `plugins/registry.terraform.io/hashicorp/aws/${AWS_VERSION}/${os}_${arch}/terraform-provider-aws_v${AWS_VERSION}`,
    },
  },
  moto: motoPin,
} satisfies Record<string, Pin>;

export type BenchTools = Awaited<ReturnType<typeof ensureBenchTools>>;

/** The paths of `aws` and `moto` lead nowhere unless `withAws` is set. */
export async function ensureBenchTools(withAws: boolean) {
  const tools = await ensureTools(['tofu', 'etcd', 'kubeApiserver', 'random', 'time']);
  const installation = currentInstallation();
  // A mirror of its own, so that no test comes to depend on it.
  const apart = { ...installation, directory: `${installation.directory}/bench` };
  if (withAws && !apart.conda) throw new Error('the AWS module needs micromamba, mamba or conda on PATH');
  if (withAws) await installMissing(Object.values(awsPins), apart);
  return {
    tofu: tools.tofu,
    // The image's Node, because memory and CPU differ between major versions.
    node: await ensurePackagingTool('node'),
    aws: installedPath(awsPins.aws, apart),
    moto: installedPath(awsPins.moto, apart),
    mirrors: [tools.mirror, ...(withAws ? [mirrorPath(apart.directory)] : [])],
  };
}
