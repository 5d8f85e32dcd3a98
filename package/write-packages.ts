// `npm run package`
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { Command } from 'commander';
import { messageOf } from '../src/common/errors.ts';
import { buildXpkg, readStream } from './xpkg.ts';

const root = fileURLToPath(new URL('..', import.meta.url));
const providerSources = ['package/crossplane.yaml', 'crds'].map((path) => join(root, path));
const configurationSources = ['crossplane.yaml', 'definition.yaml', 'composition.yaml'].map((name) =>
  join(root, 'examples/configuration', name),
);

const { image: runtimes, output } = new Command('npm run package --')
  .description('Writes the Provider and Configuration packages as OCI layouts, and prints their digests.')
  .option('--image <directory...>', "OCI layouts with the Dockerfile's image, one image per platform")
  .option('--output <directory>', 'where provider/ and configuration/ go', 'dist/xpkg')
  .parse()
  .opts<{ image?: string[]; output: string }>();

async function write(name: string, sources: string[], runtimes?: string[]): Promise<void> {
  const directory = join(output, name);
  const digest = await buildXpkg({ stream: await readStream(sources), runtimes, output: directory });
  console.log(`${directory} ${digest}`);
}

try {
  if (!runtimes) console.error('Without --image the Provider package has its CRDs, but no controller to run.');
  await write('provider', providerSources, runtimes);
  await write('configuration', configurationSources);
} catch (error) {
  console.error(messageOf(error));
  process.exitCode = 1;
}
