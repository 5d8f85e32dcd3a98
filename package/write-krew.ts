// `npm run krew`
import { copyFile, mkdir, mkdtemp, readFile, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { Command } from 'commander';
import { execaNode } from 'execa';
import { create } from 'tar';
import { stringify } from 'yaml';
import { sha256 } from '../src/common/digest.ts';

const root = fileURLToPath(new URL('..', import.meta.url));
const { version } = JSON.parse(await readFile(join(root, 'package.json'), 'utf8')) as { version: string };
const ARCHIVE = 'kubectl-tofu.tar.gz';
/** With no package.json beside it, only this ending tells Node that it is a module. */
const PROGRAM = 'kubectl-tofu.mjs';

const { repository, output } = new Command('npm run krew --')
  .description('Writes the archive of kubectl tofu, and the krew manifest that installs it from a GitHub release.')
  .requiredOption('--repository <url>', 'the repository that has the release')
  .option('--output <directory>', 'where the two files go', 'dist/krew')
  .parse()
  .opts<{ repository: string; output: string }>();

const stage = await mkdtemp(join(tmpdir(), 'krew-'));
try {
  await execaNode(join(root, 'package/bundle.mjs'), [stage]);
  await copyFile(join(stage, 'kubectl-tofu.js'), join(stage, PROGRAM));
  await copyFile(join(root, 'LICENSE'), join(stage, 'LICENSE'));
  await mkdir(output, { recursive: true });
  await create({ file: join(output, ARCHIVE), cwd: stage, gzip: true, portable: true, mtime: new Date(0) }, [
    PROGRAM,
    'LICENSE',
  ]);
} finally {
  await rm(stage, { recursive: true });
}

const manifest = {
  apiVersion: 'krew.googlecontainertools.github.com/v1alpha2',
  kind: 'Plugin',
  metadata: { name: 'tofu' },
  spec: {
    version: `v${version}`,
    homepage: repository,
    shortDescription: 'See, approve and steer OpenTofu Workspaces',
    description:
      'Shows the plans and logs of the OpenTofu provider for Crossplane, previews\nmanifests, and approves and steers Workspaces.\n',
    caveats: 'It needs Node.js 20.19 or later on the PATH.\nFor completion, see: kubectl tofu completion --help\n',
    platforms: [
      {
        selector: { matchExpressions: [{ key: 'os', operator: 'In', values: ['darwin', 'linux'] }] },
        uri: `${repository}/releases/download/v${version}/${ARCHIVE}`,
        sha256: sha256(await readFile(join(output, ARCHIVE))),
        bin: PROGRAM,
      },
    ],
  },
};
await writeFile(join(output, 'tofu.yaml'), stringify(manifest));
