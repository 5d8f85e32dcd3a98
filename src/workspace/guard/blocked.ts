import { ACKNOWLEDGE } from '../../api/annotations.ts';
import { annotation } from '../../crossplane/annotations.ts';
import { fingerprint } from '../../digest.ts';
import { spendAcknowledgement } from '../../state/transitions/requests.ts';
import type { Transitions } from '../../state/transitions/transition.ts';
import type { BlockReason, HoldDetails, Pass } from '../pass.ts';

/** Going on could lose or duplicate real things, so the Workspace waits for a person. */
export class Blocked extends Error {
  readonly reason: BlockReason;
  readonly hold: HoldDetails;

  constructor(reason: BlockReason, message: string, hold: HoldDetails) {
    super(message);
    this.reason = reason;
    this.hold = hold;
  }
}

/** A token stands for one situation of one object. Once any has been used, all are void. */
export function tokenFor({ workspace, record }: Pass, ...situation: unknown[]): string {
  return `ack-${fingerprint(workspace.metadata.uid, record.value.acknowledgements, situation).slice(0, 8)}`;
}

/** The plugin of release 1.0 finds the token by these words. */
export function askFor(token: string): string {
  return `annotate the Workspace with ${ACKNOWLEDGE}=${token}`;
}

/** If the Workspace carries the token, uses it up in the same write as `effects`, unless another pod has just done so. */
export async function redeem(pass: Pass, token: string, ...effects: Transitions): Promise<boolean> {
  if (annotation(pass.workspace, ACKNOWLEDGE)?.trim() !== token) return false;
  const { acknowledgements } = pass.record.value;
  await pass.record.updateIf(
    (record) => record.acknowledgements === acknowledgements,
    spendAcknowledgement,
    ...effects,
  );
  pass.findings.events.push({ type: 'Normal', reason: 'Acknowledged', message: `Going on as ${token} allows` });
  return true;
}
