import type { Approver } from './steering-schema.ts';

/** Undefined if the run had no approval. */
export function describeApprover({ approvedBy, approvedByVerified }: Approver): string | undefined {
  return approvedBy && `${approvedBy}${approvedByVerified ? '' : ' (unverified)'}`;
}
