import { canonicalJson } from '../../json.ts';
import { truncate } from '../../text.ts';
import type { Plan } from '../../tofu/plan.ts';
import { failedChecksIn } from '../../tofu/plan-json.ts';
import { readChecks } from '../../tofu/show.ts';
import type { Pass, Site } from '../pass.ts';

const MAX_LISTED = 20;
const MAX_MESSAGE_LENGTH = 500;

/** Publishes the `check` blocks that fail in a plan. To tofu they are warnings, so they stop nothing. */
export async function noteFailedChecks(pass: Pass, { tofu }: Site, plan: Plan): Promise<void> {
  const { workspace, findings, redactor, signal } = pass;
  const failed = plan.mayFailChecks && plan.file ? failedChecksIn(await tofu.showJson(plan, readChecks, signal)) : [];
  const listed = failed.slice(0, MAX_LISTED).map(({ address, message }) => ({
    address: redactor.mask(address),
    message: truncate(redactor.mask(message), MAX_MESSAGE_LENGTH),
  }));
  const known = new Set(workspace.status?.atProvider?.failedChecks?.map(canonicalJson));
  for (const check of listed.filter((each) => !known.has(canonicalJson(each))))
    findings.events.push({ type: 'Warning', reason: 'CheckFailed', message: `${check.address}: ${check.message}` });
  findings.atProvider.failedChecks = listed.length > 0 ? listed : undefined;
}
