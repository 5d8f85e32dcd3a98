import { IMPORT, IMPORT_BLOCKS, type ImportRequest, parseImportRequest } from '../../api/annotations.ts';
import { messageOf } from '../../common/errors.ts';
import { annotation } from '../../crossplane/annotations.ts';
import type { State } from '../../runner/protocol/state.ts';
import { isUsed, refuseRequest, type Token, useToken } from '../../state/transitions/requests.ts';
import type { Transition } from '../../state/transitions/transition.ts';
import type { Managed } from '../model/managed.ts';
import { ownershipOf } from '../model/ownership.ts';

// Without its import, the next apply would make the resource a second time. So a request that is malformed or that
// fails stops the Workspace, and its token is spent only once the state has the resource.

/** The import that is yet to be done. */
export async function pendingImport(
  { workspace, record }: Managed,
  readState: () => Promise<State>,
): Promise<ImportRequest | undefined> {
  const value = annotation(workspace, IMPORT)?.trim();
  if (!value || workspace.metadata.deletionTimestamp) return undefined;
  const request = parse(value);
  const token = { annotation: IMPORT, token: request.token };
  const isOwn = ownershipOf(record.value, workspace).record === 'own';
  const isSpent = isOwn && isUsed(record.value, token);
  if (!isSpent && !(await readState()).resources.includes(request.address)) return request;
  if (!isOwn) return undefined;
  await record.update(
    isSpent || isUsed(record.value, begun(request))
      ? useToken(token)
      : refuseRequest(token, 'the state has that address already', workspace.metadata.generation),
  );
  return undefined;
}

/** Tells an import that has succeeded from one whose address was in the state all along. */
export function beginImport(request: ImportRequest): Transition {
  return useToken(begun(request));
}

function begun({ token }: ImportRequest): Token {
  return { annotation: `${IMPORT}-begun`, token };
}

function parse(value: string): ImportRequest {
  try {
    return parseImportRequest(value);
  } catch (cause) {
    throw new Error(`${IMPORT_BLOCKS}: ${messageOf(cause)}`, { cause });
  }
}
