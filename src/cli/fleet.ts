import PQueue from 'p-queue';
import { isPreview } from '../api/preview.ts';
import { messageOf } from '../common/errors.ts';
import { listSome } from '../common/text.ts';
import type { Cluster } from './cluster.ts';
import { Reported } from './exit.ts';
import { linesOf, progressBar } from './layout.ts';
import { Target } from './target.ts';
import { styled } from './terminal.ts';

// Commands on several Workspaces.

export interface Selection {
  allNamespaces?: boolean;
  selector?: string;
}

export interface Pace {
  parallel: number;
  /** Whether no further Workspace is begun once one has failed. */
  stopsAtFailure?: boolean;
}

/** Of what a Workspace that fails has printed. */
const LINES_SHOWN = 25;

/** Finds all of them before anything is done to one. */
export async function selectTargets(
  cluster: Cluster,
  names: string[],
  { allNamespaces = false, selector }: Selection,
): Promise<Target[]> {
  const isSelected = allNamespaces || selector !== undefined;
  if (isSelected === names.length > 0)
    throw new Error(
      isSelected ? 'give names, or -l and -A, but not both' : 'name a Workspace, or select some with -l or -A',
    );
  // An unset shell variable must not select everything.
  if (selector?.trim() === '') throw new Error('the selector is empty');
  const targets = new Map<string, Target>();
  const add = (target: Target): unknown => targets.set(target.key, target);
  for (const name of names) add(new Target(cluster, await cluster.find(name)));
  if (!isSelected) return [...targets.values()];

  const { namespace, scope } = cluster.options;
  const staysInNamespace = namespace && !allNamespaces && scope !== 'cluster';
  for (const workspace of await cluster.list(allNamespaces, selector))
    if (!isPreview(workspace) && (workspace.metadata.namespace || !staysInNamespace))
      add(new Target(cluster, workspace));
  if (targets.size === 0)
    throw new Error(
      `no Workspace ${selector ? `matches ${selector}` : 'exists'}${allNamespaces ? '' : ` in namespace ${cluster.namespace}; -A looks in all`}`,
    );
  return [...targets.values()];
}

/** Prints one line for each Workspace, with what `act` gives, and for one that fails the end of what it has printed. */
export async function inTurns(
  cluster: Cluster,
  targets: Target[],
  { parallel, stopsAtFailure }: Pace,
  act: (target: Target) => Promise<string>,
): Promise<void> {
  const { terminal } = cluster;
  const running = new Set<string>();
  const [failed, skipped]: [string[], string[]] = [[], []];
  let done = 0;
  const showProgress = (): void =>
    terminal.showTransient(`${progressBar(done, targets.length)} ${[...running].join(' ')}`);
  const take = async ({ key, workspace }: Target): Promise<void> => {
    if (stopsAtFailure && failed.length > 0) return void skipped.push(key);
    let printed = '';
    const diverted = terminal.divertedTo((text) => {
      printed += text;
    });
    running.add(key);
    showProgress();
    try {
      const result = await act(new Target(cluster, workspace, diverted));
      terminal.print([`[${++done}/${targets.length}] ${key}: ${result}`]);
    } catch (error) {
      failed.push(key);
      const details = linesOf(error instanceof Reported ? printed : printed + messageOf(error)).slice(-LINES_SHOWN);
      terminal.note(
        styled('red', `[${++done}/${targets.length}] ${key}: failed`),
        ...details.map((line) => `  ${line}`),
      );
    }
    running.delete(key);
    showProgress();
  };
  await new PQueue({ concurrency: parallel }).addAll(targets.map((target) => () => take(target)));
  if (failed.length === 0) return;
  const rest =
    skipped.length > 0 ? `. Stopped there, and left ${skipped.length} as they were: ${listSome(skipped, 20)}` : '';
  throw new Error(`${failed.length} of ${targets.length} failed: ${listSome(failed, 20)}${rest}`);
}
