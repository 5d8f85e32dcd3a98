import { ACKNOWLEDGE } from '../../api/annotations.ts';
import { fingerprint } from '../../common/digest.ts';
import { annotation } from '../../crossplane/annotations.ts';
import { spendAcknowledgement } from '../../state/transitions/requests.ts';
import type { Transitions } from '../../state/transitions/transition.ts';
import type { Managed } from '../model/managed.ts';

// A person lets a blocked Workspace go on by giving it a token.

/** A token is for one situation of one object. Once any has been used, all are void. */
export function tokenFor({ workspace, record }: Managed, ...situation: unknown[]): string {
  return `ack-${fingerprint(workspace.metadata.uid, record.value.acknowledgements, situation).slice(0, 8)}`;
}

/** The plugin of release 1.0 finds the token by these words. */
export function askFor(token: string): string {
  return `annotate the Workspace with ${ACKNOWLEDGE}=${token}`;
}

/** If the Workspace carries the token, uses it up in the same write as `effects`, unless another pod has just done so. */
export async function redeem({ workspace, record }: Managed, token: string, ...effects: Transitions): Promise<boolean> {
  if (annotation(workspace, ACKNOWLEDGE)?.trim() !== token) return false;
  const { acknowledgements } = record.value;
  await record.updateIf((value) => value.acknowledgements === acknowledgements, spendAcknowledgement, ...effects);
  return true;
}
