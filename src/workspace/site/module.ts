import { realpath } from 'node:fs/promises';
import { basename, dirname, join, relative } from 'node:path';
import { fingerprint } from '../../digest.ts';
import { explain, messageOf } from '../../errors.ts';
import { namesIn } from '../../files.ts';
import type { Binary } from '../../tofu/binaries.ts';
import { CONFIGURATION_FILE } from '../../tofu/configuration.ts';
import type { Inputs } from '../inputs/inputs.ts';
import type { Pass } from '../pass.ts';

/** Makes the Workspace's directory hold its module and generated files. Returns the directory in which tofu runs. */
export async function layOutModule(pass: Pass, inputs: Inputs, tofu: Binary): Promise<string> {
  const { workspace, workdir } = pass;
  const { source, entrypoint } = workspace.spec.forProvider;
  const resolveEntrypoint = (): Promise<string> => explain('cannot use entrypoint', () => workdir.resolve(entrypoint));

  await workdir.keepOnlyGenerated(await resolveEntrypoint(), [...inputs.files.keys()]);
  const isRemote = source === 'Remote' || source === 'Flux';
  if (isRemote) await explain('cannot get remote tofu module', () => installRemote(pass, source, inputs, tofu));
  else await workdir.removeTree();
  // Again, since the tree may have brought a link.
  const directory = await resolveEntrypoint();
  if (isRemote) await requireConfiguration(directory, inputs, entrypoint);
  await explain('cannot write tofu configuration', () => workdir.writeGenerated(directory, inputs.files));
  Object.assign(pass.findings.atProvider, {
    revision: workdir.tree?.revision,
    remoteSource: workdir.tree?.remoteSource,
  });
  return directory;
}

async function installRemote(pass: Pass, kind: 'Remote' | 'Flux', inputs: Inputs, tofu: Binary): Promise<void> {
  const { workspace, workdir, services, redactor, signal } = pass;
  const { module: address, remotePullPolicy } = workspace.spec.forProvider;
  const origin = fingerprint(kind, address);
  if (remotePullPolicy === 'IfNotPresent' && workdir.tree?.origin === origin) return;
  const { credentials, downloadEnv: env } = inputs;
  const { namespace } = workspace.metadata;
  const request = { kind, address, namespace, credentials, env, tofu, redactor, signal };
  try {
    await services.metrics.time('fetch', () =>
      services.sources.use(request, ({ directory, ...tree }) => workdir.installTree({ ...tree, origin }, directory)),
    );
  } catch (error) {
    if (!workspace.metadata.deletionTimestamp || workdir.tree?.origin !== origin) throw error;
    pass.log.warn({ problem: redactor.mask(messageOf(error)) }, 'destroying with the revision that is on disk');
  }
}

/** With only the config's own file to go by, tofu would plan to destroy everything. */
async function requireConfiguration(directory: string, { files }: Inputs, entrypoint: string): Promise<void> {
  if ((await namesIn(directory)).some((name) => CONFIGURATION_FILE.test(name) && !files.has(name))) return;
  throw new Error(
    `the module has no .tf or .tofu file ${entrypoint ? `in its entrypoint "${entrypoint}"` : 'at its top; set entrypoint'}`,
  );
}

/** Whether the user supplied that file of the directory where tofu runs, as opposed to tofu having made it. */
export async function isSupplied({ workdir }: Pass, inputs: Inputs, path: string): Promise<boolean> {
  if (inputs.files.has(basename(path))) return true;
  const [root, directory] = await Promise.all([realpath(workdir.path), realpath(dirname(path))]);
  return (await workdir.treeFiles()).includes(relative(root, join(directory, basename(path))));
}
