import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Redactor } from '../common/masking/redactor.ts';
import { parseAddress } from '../common/module-address.ts';
import { Sources } from '../runner/source/sources.ts';
import { asInline, needsAddress } from './inline.ts';
import { findTofu, inspect, type ModuleInterface } from './inspect.ts';
import type { Settings } from './settings.ts';

export interface Module extends ModuleInterface {
  /** How a Workspace gets it. */
  location: { source: 'Remote' | 'Inline'; module: string };
  /** For the person who generates the API. */
  notes: string[];
}

export async function readDirectory(directory: string, settings: Settings): Promise<Module> {
  const { address, forProvider } = settings;
  const found = await inspect(await findTofu(), directory, settings);
  if (!address && forProvider?.entrypoint) throw needsAddress('it has an entrypoint');
  if (!address) return { ...found, ...(await asInline(directory, found)) };
  const notes = ['The address is used as it is. See that it has this module, and that it is no branch.'];
  return { ...found, location: { source: 'Remote', module: address }, notes };
}

/** Downloads it as the provider would, with this user's own credentials. */
export async function readAddress(settings: Settings, signal: AbortSignal): Promise<Module> {
  if (settings.address) throw new Error('it is no directory, so leave out the address');
  const address = settings.module.trim();
  const tofu = await findTofu();
  const source = { kind: 'Remote', address, reuse: 'never' } as const;
  const directory = await mkdtemp(join(tmpdir(), 'kubectl-tofu-'));
  try {
    const request = { source, credentials: new Map(), env: {}, tofu, redactor: new Redactor(), signal };
    return await new Sources({ directory }).use(request, async (tree) => {
      const found = await inspect(tofu, tree.directory, settings);
      const isOutside = ({ source = '' }): boolean =>
        join(settings.forProvider?.entrypoint ?? '', source).startsWith('..');
      const outside = Object.values(found.module_calls ?? {}).find(isOutside);
      if (outside)
        throw new Error(
          `it calls ${outside.source}, and //DIRECTORY takes only that directory. Give that as forProvider.entrypoint in a settings file instead`,
        );
      const module = pinned(address, tree.revision);
      return {
        ...found,
        location: { source: 'Remote', module },
        notes: module === address ? [] : [`The module is fixed as ${module}`],
      };
    });
  } finally {
    await rm(directory, { recursive: true, force: true });
  }
}

/** The API fits one version of the module. A branch, a tag or a range can come to mean another. */
export function pinned(text: string, revision: string): string {
  const { getter, query } = parseAddress(text);
  if (getter !== 'git' && getter !== 'registry') return text;
  const name = getter === 'git' ? 'ref' : 'version';
  const others = query.split('&').filter((pair) => pair && !pair.startsWith(`${name}=`));
  return `${text.replace(/\?.*/s, '')}?${[`${name}=${encodeURIComponent(revision)}`, ...others].join('&')}`;
}
