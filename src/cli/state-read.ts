import { versionOf } from '../state/record/versions.ts';
import { age, signal, table } from './layout.ts';
import type { Format } from './list.ts';
import type { StateTarget } from './state-target.ts';

export async function pull(target: StateTarget, id: string | undefined): Promise<void> {
  const { record, elsewhere } = target;
  if (id === undefined && elsewhere) throw new Error(elsewhere);
  const version = id === undefined ? versionOf(record.value, 'current', target.tofuWorkspace) : target.version(id);
  if (!version) throw new Error(noState(target));
  target.terminal.printFile(await record.blobs.get(version.blob));
}

export function stateHistory(target: StateTarget, { output }: Format): void {
  const { terminal, record, elsewhere } = target;
  const { states } = record.value;
  if (states.length === 0) throw new Error(elsewhere ?? noState(target));
  if (elsewhere) terminal.note(`Note: ${elsewhere}. These versions are not in use.`);
  if (output) {
    terminal.printJson(states.map(({ blob, ...rest }) => ({ version: blob.id, ...rest, sha256: blob.sha256 })));
    return;
  }
  const rows = states.map(({ blob, kind, serial, savedAt, lineage, tofuWorkspace }) => [
    blob.id,
    kind === 'earlier' ? kind : signal(kind),
    String(serial),
    age(savedAt),
    lineage,
    tofuWorkspace,
  ]);
  terminal.print(table([['VERSION', 'KIND', 'SERIAL', 'AGE', 'LINEAGE', 'EXTERNAL-NAME'], ...rows]));
}

function noState(target: StateTarget): string {
  const { key, record, cluster, name } = target;
  if (record.value.states.length > 0)
    return `no state is current under the external name ${target.tofuWorkspace}; see ${target.command('state history')}`;
  const elsewhere = record.exists ? '' : '; if the provider keeps state elsewhere, give --state-namespace';
  const namesake = name.namespace
    ? `. For a cluster-scoped Workspace of that name, or its orphan, write /${name.name}`
    : '';
  return `no state of Workspace ${key} is kept in ${cluster.options.stateNamespace}${elsewhere}${namesake}`;
}
