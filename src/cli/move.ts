import { formatWorkspaceReference, LAST_STATE, MOVED_FROM, MOVED_TO } from '../api/annotations.ts';
import { wrapError } from '../common/errors.ts';
import { annotation } from '../crossplane/annotations.ts';
import { keyOf, type ObjectName } from '../kube/objects.ts';
import { consentToMove } from '../state/transitions/moves.ts';
import type { ConsentOptions } from './approve.ts';
import { type Cluster, NotFound, unlessForbidden } from './cluster.ts';
import { hasFailed } from './predicates.ts';
import { conclude, send } from './request.ts';
import { findOrphan } from './state-target.ts';
import { Target } from './target.ts';

/** Whose state is to move, and how it agrees to that. */
interface Source {
  name: ObjectName;
  consent(): Promise<void>;
}

/** Writes both sides of a move. The provider does the rest. */
export async function move(cluster: Cluster, from: string, to: string, options: ConsentOptions): Promise<void> {
  const { terminal } = cluster;
  const workspace = await cluster.find(to).catch((error: unknown) => {
    if (!(error instanceof NotFound)) throw error;
    throw new Error(
      `${error.message}\nCreate it first, with the annotation crossplane.io/paused: "true" so that it makes nothing`,
    );
  });
  const target = new Target(cluster, workspace);
  const source = await findSource(cluster, from, workspace.metadata);
  const key = keyOf(source.name);
  if (key === target.key)
    throw new Error(`both names lead to Workspace ${key}; write /NAME for one that is cluster-scoped`);
  if (terminal.canAsk && !options.yes)
    await terminal.confirm(
      `Move the state of ${key} to ${target.key}? The old Workspace then never applies or destroys.`,
    );

  await source.consent();
  const annotations = { [MOVED_FROM]: formatWorkspaceReference(source.name, workspace.metadata.namespace) };
  const answer = await send(
    target,
    { annotations, confirmation: `Asked to move the state of ${key} to ${target.key}.` },
    options,
  );
  if (answer !== 'handled') return;
  const hasMoved = target.workspace.status?.atProvider?.movedFrom === key;
  if (hasMoved) terminal.print([`The state has moved. Deleting ${key} now destroys nothing.`]);
  else terminal.note(`The state has not moved. The request stands until you remove ${MOVED_FROM} and ${MOVED_TO}.`);
  conclude(target, answer, !hasMoved || hasFailed(target.workspace));
}

async function findSource(cluster: Cluster, argument: string, to: ObjectName): Promise<Source> {
  try {
    const old = new Target(cluster, await cluster.find(argument));
    const { metadata: name } = old.workspace;
    if (!annotation(old.workspace, LAST_STATE))
      cluster.terminal.note(
        `No state is noted on ${old.key}. If the provider is of release 1.0, it cannot move one: do not resume the new Workspace.`,
      );
    return { name, consent: () => old.annotate({ [MOVED_TO]: formatWorkspaceReference(to, name.namespace) }) };
  } catch (error) {
    if (!(error instanceof NotFound)) throw error;
  }
  // Within its namespace an orphan needs no consent, so a tenant needs no rights on the state namespace for that.
  const [first = to] = cluster.namesFor(argument);
  const lookUp = findOrphan(cluster, argument);
  const record = await (first.namespace === to.namespace ? lookUp.catch(unlessForbidden) : lookUp);
  const name = record?.value.workspace ?? first;
  const consent = async (): Promise<void> => {
    if (record && name.namespace !== to.namespace)
      await wrapError(`cannot write Secret ${record.secretName}`, () => record.update(consentToMove(keyOf(to))));
  };
  return { name, consent };
}
