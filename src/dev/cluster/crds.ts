import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { parse } from 'yaml';
import { projectRoot } from '../tools/index.ts';
import type { ApiClient, Manifest } from './api-client.ts';
import { poll } from './poll.ts';

export interface Crd extends Manifest {
  spec: { group: string; names: { plural: string }; versions: { name: string }[] };
}

export function readCrds(): Crd[] {
  const directory = join(projectRoot, 'crds');
  return readdirSync(directory)
    .filter((file) => file.endsWith('.yaml'))
    .map((file) => parse(readFileSync(join(directory, file), 'utf8')));
}

/** Returns once discovery lists the kinds, which admission and the garbage collector go by. */
export async function installCrds(api: ApiClient, crds: Crd[]): Promise<void> {
  await Promise.all(crds.map((crd) => api.create(crd)));
  await Promise.all(crds.map((crd) => poll(`${crd.metadata.name} to be served`, () => isServed(api, crd))));
}

async function isServed(api: ApiClient, { spec }: Crd): Promise<boolean> {
  const discovery = await api.find<{ resources: { name: string }[] }>(`/apis/${spec.group}/${spec.versions[0]?.name}`);
  return discovery?.resources.some(({ name }) => name === spec.names.plural) ?? false;
}
