import type { Workspace } from '../../api/model.ts';
import type { AtProvider } from '../../api/workspace-schema.ts';
import type { Redactor } from '../../common/masking/redactor.ts';
import type { WorkspaceRecord } from '../../state/record/record.ts';
import type { Finding } from '../model/findings.ts';
import type { Verdict } from '../model/outcome.ts';

/** All that there is to say of a reconcile, so far or in the end. */
export interface ReportInput {
  /** As it was when the reconcile began. */
  workspace: Workspace;
  /** As it was first read, and as it is now. Absent if it could not be read. */
  record: { before: WorkspaceRecord; now: WorkspaceRecord } | undefined;
  findings: readonly Finding[];
  verdict: Verdict;
  redactor: Pick<Redactor, 'mask'>;
}

export function findingsOfType<Type extends Finding['type']>(
  { findings }: Pick<ReportInput, 'findings'>,
  type: Type,
): Extract<Finding, { type: Type }>[] {
  return findings.filter((finding): finding is Extract<Finding, { type: Type }> => finding.type === type);
}

/** The fields of `status.atProvider` that the steps have set or cleared. */
export function statusFieldsOf(input: Pick<ReportInput, 'findings'>): AtProvider {
  return Object.assign({}, ...findingsOfType(input, 'status').map(({ fields }) => fields));
}
