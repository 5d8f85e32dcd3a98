import { describeApprover } from '../../api/approver.ts';
import type { Audit } from '../model/findings.ts';

export function auditOf({ planId, revision, approvedBy, approvedByVerified }: Audit): Audit {
  return { planId, revision, approvedBy, approvedByVerified };
}

/** What an event ends with. Empty if there is nothing to say. */
export function describeAudit(audit: Audit): string {
  const facts = { plan: audit.planId, revision: audit.revision, 'approved by': describeApprover(audit) };
  const known = Object.entries(facts).flatMap(([name, value]) => (value ? `${name} ${value}` : []));
  return known.length > 0 ? `; ${known.join(', ')}` : '';
}
