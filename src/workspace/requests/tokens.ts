import {
  type AddressedRequest,
  CANCEL,
  FORGET,
  IMPORT,
  parseAddressedRequest,
  REPLACE,
  splitImportRequest,
} from '../../api/annotations.ts';
import type { Workspace } from '../../api/model.ts';
import { listSome, truncate } from '../../common/text.ts';
import { annotation } from '../../crossplane/annotations.ts';
import { covers, type State } from '../../runner/protocol/state.ts';
import type { WorkspaceRecord } from '../../state/record/record.ts';
import type { StoredRecord } from '../../state/store.ts';
import { digestOf, isUsed, refuseRequest, useToken } from '../../state/transitions/requests.ts';
import { noteCancelled } from '../../state/transitions/runs.ts';
import type { Transitions } from '../../state/transitions/transition.ts';
import type { Managed } from '../model/managed.ts';
import { ownershipOf } from '../model/ownership.ts';

// Annotations that act once. The record remembers their tokens, since the annotations stay.

const MAX_PROBLEM_LENGTH = 900;

export interface OneTimeRequest extends AddressedRequest {
  annotation: string;
}

function requestOf(workspace: Workspace, name: string): OneTimeRequest | undefined {
  const value = annotation(workspace, name)?.trim();
  if (!value) return undefined;
  if (name === IMPORT) return { annotation: name, ...splitImportRequest(value).request };
  return { annotation: name, ...(name === CANCEL ? { token: value, addresses: [] } : parseAddressedRequest(value)) };
}

/**
 * What an object carries when we first meet it may have been acted on in another cluster. It may also be new, so it is
 * refused in plain sight wherever there is something that it could be about.
 */
export function spendingCarriedRequests({ workspace, record }: Managed, state: State): Transitions {
  return [REPLACE, FORGET, CANCEL].map((name) => {
    const request = requestOf(workspace, name);
    if (!request || name === CANCEL || isUsed(record.value, request) || state.resources.length === 0)
      return request && useToken(request);
    const problem = 'it was there before the provider had taken this object on';
    return refuseRequest(request, problem, workspace.metadata.generation);
  });
}

/** The request, if it is yet to be acted on and can be. One that cannot is used up, and the status says why. */
export async function pendingRequest(
  { workspace, record }: Managed,
  name: string,
  readState: () => Promise<State>,
): Promise<OneTimeRequest | undefined> {
  const request = requestOf(workspace, name);
  if (!request || ownershipOf(record.value, workspace).record !== 'own') return undefined;
  if (isUsed(record.value, request)) {
    // It stays on the object, so it must stay known.
    await record.update(useToken(request));
    return undefined;
  }
  const problem = problemWith(request, await readState());
  if (!problem) return request;
  await record.update(refuseRequest(request, problem, workspace.metadata.generation));
  return undefined;
}

function problemWith({ annotation: name, token, addresses }: OneTimeRequest, { resources }: State): string | undefined {
  if (!token || addresses.length === 0) return 'its value must be <token>:<address>[,<address>...]';
  // A whole module, or every instance of a resource, can be forgotten. Only single instances can be replaced.
  const isKnown = (address: string): boolean =>
    resources.some((resource) => (name === FORGET ? covers(address, resource) : address === resource));
  const unknown = addresses.filter((address) => !isKnown(address));
  return unknown.length > 0 ? truncate(`the state has no ${listSome(unknown)}`, MAX_PROBLEM_LENGTH) : undefined;
}

interface Refusal {
  annotation: string;
  /** The whole sentence, and only its cause. */
  message: string;
  problem: string;
  addresses: string[];
  /** Whether the spec is still the one that it was refused under. */
  isCurrent: boolean;
}

/** The refused requests that the object still carries. */
export function refusalsOf(workspace: Workspace, record: WorkspaceRecord): Refusal[] {
  return [FORGET, REPLACE, IMPORT].flatMap((name) => {
    const [request, refusal] = [requestOf(workspace, name), record.refusals?.[name]];
    if (!request || refusal?.token !== digestOf(request)) return [];
    const isCurrent = refusal.generation === workspace.metadata.generation;
    const { message, problem = message } = refusal;
    return { annotation: name, message, problem, addresses: request.addresses, isCurrent };
  });
}

/** Whether someone may rely on a forget that did not happen, so that deleting these resources may not be meant. */
export function isForgetRefused({ workspace, record }: Managed, resources: string[]): boolean {
  const refusal = refusalsOf(workspace, record.value).find((each) => each.annotation === FORGET);
  if (!refusal) return false;
  return resources.some(
    (resource) => refusal.isCurrent || refusal.addresses.some((address) => covers(address, resource)),
  );
}

export function cancelRequest(workspace: Workspace): OneTimeRequest | undefined {
  return requestOf(workspace, CANCEL);
}

/** Marks a cancel that came during a run as used, and has the Workspace wait afterwards. False if it was used before. */
export function acceptCancel(record: StoredRecord, token: string): Promise<boolean> {
  const request = { annotation: CANCEL, token };
  const cancelled = noteCancelled(`the run was cancelled by the annotation ${CANCEL}`);
  return record.updateIf((value) => !isUsed(value, request), useToken(request), cancelled);
}
