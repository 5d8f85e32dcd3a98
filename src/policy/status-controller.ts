import type { Logger } from 'pino';
import { PLAN_POLICY } from '../api/kinds.ts';
import type { PlanPolicy } from '../api/model.ts';
import type { PolicyStatus } from '../api/policy-schema.ts';
import { messageOf } from '../common/errors.ts';
import { truncate } from '../common/text.ts';
import { type ConditionUpdate, ready, withConditions } from '../crossplane/conditions.ts';
import type { KubeClient } from '../kube/client.ts';
import { Editor } from '../kube/editor.ts';
import { Informer } from '../kube/informer.ts';
import { type Rerun, WorkQueue } from '../scheduler/queue.ts';
import { problemsOf } from './validation.ts';

const RETRY: Rerun = { urgency: 'retry', afterMs: 5000 };
const MAX_MESSAGE_LENGTH = 6000;

/** Says on each PlanPolicy whether its expressions are valid, until it is stopped. Enforcement does not depend on it. */
export async function reportOnPolicies(client: KubeClient, log: Logger, signal: AbortSignal): Promise<void> {
  const run = async (name: string): Promise<Rerun | undefined> => {
    try {
      const policy = await client.get<PlanPolicy>(PLAN_POLICY, { name });
      if (policy) await new Editor(client, PLAN_POLICY, policy).editStatus(statusOf);
      return undefined;
    } catch (error) {
      log.warn({ policy: name, problem: messageOf(error) }, 'cannot write the status of a PlanPolicy');
      return RETRY;
    }
  };
  const queue = new WorkQueue({ concurrency: 1, run });
  const onChange = (name: string, now: string | undefined, before: string | undefined): void => {
    if (now && now !== before) queue.add(name, 'change');
  };
  const summarize = ({ metadata }: PlanPolicy): string => `${metadata.uid} ${metadata.generation}`;
  await new Informer({ client, log, resource: PLAN_POLICY, summarize, onChange }).run(signal);
  await queue.stop();
}

function statusOf({ metadata, spec, status }: PlanPolicy): PolicyStatus {
  const message = truncate(problemsOf(spec).join('; '), MAX_MESSAGE_LENGTH);
  const condition: ConditionUpdate = message
    ? { type: 'Ready', status: 'False', reason: 'InvalidExpression', message }
    : ready('Available');
  return {
    conditions: withConditions(status?.conditions, [{ ...condition, observedGeneration: metadata.generation }]),
  };
}
