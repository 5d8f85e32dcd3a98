import { randomUUID } from 'node:crypto';
import { APPROVE, APPROVED_BY } from '../../api/annotations.ts';
import { familyOf } from '../../api/kinds.ts';
import type { Workspace } from '../../api/model.ts';
import type { Approver } from '../../api/steering-schema.ts';
import { hasCode, messageOf } from '../../common/errors.ts';
import { truncate } from '../../common/text.ts';
import { annotation } from '../../crossplane/annotations.ts';
import type { KubeClient } from '../../kube/client.ts';
import { managersOf } from '../../kube/objects.ts';

const MAX_NAME_LENGTH = 300;
const UNKNOWN = { approvedBy: 'unknown', approvedByVerified: false };

/** Who gave the approval that the Workspace carries. */
export async function approverOf(workspace: Workspace, client: KubeClient): Promise<Approver> {
  const name = annotation(workspace, APPROVED_BY)?.trim();
  if (!name) return UNKNOWN;
  const approvedByVerified = await refusesFalseNames(workspace, client);
  // Where nothing checks it, a name that another tool wrote is most likely left from an earlier approval.
  const [approvers = [], namers = []] = [APPROVE, APPROVED_BY].map((each) => managersOf(workspace, each));
  const isLeftOver = !approvedByVerified && approvers.length > 0 && !approvers.some((each) => namers.includes(each));
  return isLeftOver ? UNKNOWN : { approvedBy: truncate(name, MAX_NAME_LENGTH), approvedByVerified };
}

/** Tries one in a dry run. That takes no right to read admission policies, and works with any policy engine. */
async function refusesFalseNames({ metadata }: Workspace, client: KubeClient): Promise<boolean> {
  const annotations = { [APPROVE]: 'dry-run', [APPROVED_BY]: `nobody-${randomUUID()}` };
  try {
    await client.merge(familyOf(metadata).workspace, metadata, { metadata: { annotations } }, { dryRun: true });
    return false;
  } catch (error) {
    return hasCode(error, 400, 403, 422) && messageOf(error).includes(APPROVED_BY);
  }
}
