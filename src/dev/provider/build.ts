import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { execa } from 'execa';
import { projectRoot } from '../tools/index.ts';

/** Bundles the provider into `directory` as `npm run build` does, and returns the executable's path. */
export async function buildProvider(directory: string): Promise<string> {
  await execa(process.execPath, [join(projectRoot, 'package/bundle.mjs'), directory]);
  // Outside the project, nothing else tells Node that the bundle is an ES module.
  await writeFile(join(directory, 'package.json'), '{ "type": "module" }\n');
  return join(directory, 'crossplane-opentofu-provider.js');
}
