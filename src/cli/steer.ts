import {
  CANCEL,
  FORGET,
  IMPORT,
  parseAddressedRequest,
  parseImportRequest,
  REPLACE,
  splitImportRequest,
} from '../api/annotations.ts';
import { wrapError } from '../common/errors.ts';
import { listSome } from '../common/text.ts';
import { annotation as annotationOf, PAUSED, unhandledReconcileRequest } from '../crossplane/annotations.ts';
import { importWithdrawal } from './advice.ts';
import type { ConsentOptions } from './approve.ts';
import type { Cluster } from './cluster.ts';
import { unlessForbidden } from './cluster.ts';
import { inTurns, type Pace, type Selection } from './fleet.ts';
import { holdOf } from './hold.ts';
import { hasFailed, isApplying, isAtRest, isPaused, reasonOf } from './predicates.ts';
import type { Answer } from './request.ts';
import { conclude, newToken, send, type WaitOptions, waitFor } from './request.ts';
import type { Target } from './target.ts';

export async function reconcile(target: Target, options: WaitOptions): Promise<void> {
  const { key } = target;
  if (isPaused(target.workspace))
    throw new Error(`Workspace ${key} is paused; go on with: ${target.command('resume')}`);
  conclude(target, await send(target, { annotations: {}, confirmation: `Asked to reconcile ${key}.` }, options));
}

export async function pause(target: Target, { wait, timeout }: WaitOptions): Promise<void> {
  const { terminal } = target;
  await target.annotate({ [PAUSED]: 'true' });
  terminal.print([`Paused ${target.key}.`]);
  if (isApplying(target.workspace))
    terminal.note(`The apply that is running goes on to its end. To interrupt it: ${target.command('cancel')}`);
  if (wait) await waitFor(target, timeout, async () => !(await target.refresh()) || isAtRest(target.workspace));
}

export async function resume(target: Target, options: WaitOptions): Promise<void> {
  const { key, workspace } = target;
  if (workspace.spec.managementPolicies.length === 0)
    throw new Error(`Workspace ${key} is paused by its empty spec.managementPolicies; set that to ["*"]`);
  const confirmation = isPaused(workspace) ? `Resumed ${key}.` : `Workspace ${key} was not paused.`;
  conclude(target, await send(target, { annotations: { [PAUSED]: null }, confirmation }, options));
}

/** Makes one of the three above a command on several Workspaces, which goes on past one that fails. */
export function inTurnsWith(act: (target: Target, options: WaitOptions) => Promise<void>, deed: string) {
  return (cluster: Cluster, targets: Target[], options: WaitOptions & Pace & Selection): Promise<void> =>
    inTurns(cluster, targets, options, async (target) => {
      if (act === reconcile && isPaused(target.workspace)) return 'is paused, and is left so';
      await act(target, options);
      return options.wait && !isPaused(target.workspace) ? (reasonOf(target.workspace) ?? deed) : deed;
    });
}

export async function cancel(target: Target, options: WaitOptions & { force?: boolean }): Promise<void> {
  const { key, terminal } = target;
  if (!isApplying(target.workspace) && !options.force) {
    const others = `To keep one from starting: ${target.command('pause')}\nTo interrupt a plan that hangs, add --force`;
    throw new Error(`no apply of Workspace ${key} is running. ${others}`);
  }
  const request = { annotations: { [CANCEL]: newToken() }, confirmation: `Asked to cancel the run of ${key}.` };
  const answer = await send(target, request, options);
  const isTooLate = answer === 'handled' && reasonOf(target.workspace) !== 'Interrupted';
  if (isTooLate) terminal.note('No run was interrupted.');
  conclude(target, answer, isTooLate);
}

export function replace(target: Target, addresses: string[], options: ConsentOptions): Promise<void> {
  const question = `Destroy ${listSome(addresses)} in ${target.key} and make it anew?`;
  return actOn(target, addresses, { annotation: REPLACE, verb: 'replace', question }, options);
}

export function forget(target: Target, addresses: string[], options: ConsentOptions): Promise<void> {
  const question = `Drop ${listSome(addresses)} from the state of ${target.key}? It stays in existence, and if the module still declares it, a second one is planned.`;
  return actOn(target, addresses, { annotation: FORGET, verb: 'forget', question }, options);
}

async function actOn(
  target: Target,
  addresses: string[],
  { annotation, verb, question }: { annotation: string; verb: string; question: string },
  options: ConsentOptions,
): Promise<void> {
  const { terminal, key } = target;
  const token = newToken();
  const value = `${token}:${addresses.join(',')}`;
  const parsed = parseAddressedRequest(value);
  const unquoted = addresses.find((address) => /\[[^"\d]/.test(address.replace(/"(?:[^"\\]|\\.)*"/g, '"')));
  if (unquoted || parsed.token !== token || parsed.addresses.length === 0) {
    const example = `'aws_instance.web["a"]'`;
    throw new Error(
      `"${unquoted ?? addresses.join(' ')}" is no address; keep a key's quotes from the shell: ${example}`,
    );
  }
  // The provider takes a request on an object that it has not yet taken on for an old one.
  if (!target.workspace.metadata.finalizers?.length)
    throw new Error(`Workspace ${key} has not been planned yet, so it cannot ${verb}; see ${target.command('status')}`);
  if (terminal.canAsk && !options.yes) await terminal.confirm(question);
  const confirmation = `Asked to ${verb} ${listSome(addresses)} in ${key}.`;
  const answer = await send(target, { annotations: { [annotation]: value }, confirmation }, options);
  concludeRequest(target, answer, annotation, verb);
}

export async function importResource(target: Target, address: string, id: string, options: WaitOptions): Promise<void> {
  const value = `${newToken()}:${address}=${id}`;
  const request = await wrapError(`cannot import "${address}"`, async () => parseImportRequest(value));
  if (request.address !== address.trim()) throw new Error(`"${address}" is not the address of one resource`);
  await requireNoOtherImport(target, request.address);
  const confirmation = `Asked to import ${request.address} in ${target.key}.`;
  const answer = await send(target, { annotations: { [IMPORT]: value }, confirmation }, options);
  concludeRequest(target, answer, IMPORT, 'import');
}

/** The annotation holds one import, and the resource of one that is overwritten would be made a second time. */
async function requireNoOtherImport(target: Target, address: string): Promise<void> {
  const [earlier] = splitImportRequest(annotationOf(target.workspace, IMPORT) ?? '').request.addresses;
  if (!earlier || earlier === address) return;
  const { workspace, history } = target;
  const isSettled =
    reasonOf(workspace) === 'NoChanges' && !isPaused(workspace) && !unhandledReconcileRequest(workspace);
  if (!isSettled && !(await history.readResources().catch(unlessForbidden))?.addresses.includes(earlier))
    throw new Error(
      `the import of ${earlier} is not done, and only one can wait. To withdraw it: ${importWithdrawal(workspace)}`,
    );
}

function concludeRequest(target: Target, answer: Answer, annotation: string, verb: string): void {
  const request = holdOf(target.workspace).requests?.find((each) => each.annotation === annotation);
  if (answer === 'handled' && request?.state === 'Refused') throw new Error(`cannot ${verb}: ${request.message}`);
  conclude(target, answer, hasFailed(target.workspace) || request !== undefined);
}
