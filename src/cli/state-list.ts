import PQueue from 'p-queue';
import { wrapError } from '../common/errors.ts';
import { listSome } from '../common/text.ts';
import type { ResourceList } from '../state/resource-list.ts';
import { type Cluster, unlessForbidden } from './cluster.ts';
import { type Selection, selectTargets } from './fleet.ts';
import { table } from './layout.ts';
import type { Format } from './list.ts';
import { isApplying, isPaused } from './predicates.ts';
import type { Target } from './target.ts';

const READS_AT_ONCE = 8;

/** `words` are the name, unless Workspaces are selected, and then parts of addresses to look for. */
export async function stateList(cluster: Cluster, words: string[], options: Selection & Format): Promise<void> {
  const { terminal } = cluster;
  const names = options.allNamespaces || options.selector !== undefined ? [] : words.slice(0, 1);
  const sought = words.slice(names.length);
  const targets = await selectTargets(cluster, names, options);
  const read = (target: Target): Promise<ResourceList | undefined> =>
    names.length > 0 ? readOwn(target) : target.history.readResources().catch(unlessForbidden);
  const lists = await new PQueue({ concurrency: READS_AT_ONCE }).addAll(
    targets.map((target) => async () => ({ target, list: await read(target) })),
  );

  const found = lists.flatMap(({ target, list }) => {
    const { namespace, name } = target.workspace.metadata;
    const addresses = list?.addresses.filter(
      (address) => sought.length === 0 || sought.some((part) => address.includes(part)),
    );
    return addresses?.map((address) => ({ namespace, name, address })) ?? [];
  });
  if (options.output) terminal.printJson(found);
  else if (names.length > 0) terminal.print(found.map(({ address }) => address));
  else if (found.length > 0)
    terminal.print(
      table([
        ['NAMESPACE', 'NAME', 'ADDRESS'],
        ...found.map(({ namespace = '(cluster)', name, address }) => [namespace, name, address]),
      ]),
    );

  const unseen = lists.filter(({ list }) => !list).map(({ target }) => target.key);
  if (unseen.length > 0)
    terminal.note(`Not searched, since they have no list yet or you may not get their Secrets: ${listSome(unseen)}`);
  for (const { target, list } of lists)
    if (list?.omitted) terminal.note(`${list.omitted} addresses of ${target.key} do not fit in its list.`);
  if (sought.length > 0 && found.length === 0) throw new Error(`no address has ${listSome(sought)} in it`);
}

async function readOwn(target: Target): Promise<ResourceList> {
  const { workspace, terminal, key } = target;
  const list = await wrapError(`cannot read the resources of Workspace ${key}`, () => target.history.readResources());
  const hint = workspace.metadata.namespace ? '' : ', or --state-namespace is wrong';
  if (!list)
    throw new Error(
      `the provider has not read the state of Workspace ${key} yet${hint}; see ${target.command('status')}`,
    );
  if (isPaused(workspace) || isApplying(workspace)) terminal.note('This is the state as of the last check.');
  return list;
}
