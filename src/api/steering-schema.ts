import * as z from 'zod';
import { count, duration, namespaceField, type Scope, text, timestamp } from './common.ts';

function workspaceRef(scope: Scope) {
  const namespace = text(
    scope === 'Cluster'
      ? 'Namespace of the Workspace. Without it, a cluster-scoped Workspace is meant.'
      : 'Namespace of the Workspace, if it is not this one, or "" for a cluster-scoped Workspace. Its shareOutputsWith must list this namespace.',
  );
  return z.object({ name: text('Name of the Workspace.'), namespace: namespace.optional() });
}

function variableSource(scope: Scope) {
  const objectRef = (kind: string) =>
    z
      .object({ name: text(`Name of the ${kind}.`), ...namespaceField(scope, kind) })
      .describe(`A ${kind}, each key of which is a variable. tofu parses the values by the declared types.`)
      .optional();
  return z
    .object({
      secretRef: objectRef('Secret'),
      configMapRef: objectRef('ConfigMap'),
      workspaceRef: workspaceRef(scope)
        .describe('A Workspace, each output of which is a variable. It implies dependsOn.')
        .optional(),
      keys: z
        .array(
          z.object({
            key: text('The key or output. It must exist.'),
            as: text('Name of the variable, if it differs.').optional(),
          }),
        )
        .describe('Takes only these. Without it, all are taken.')
        .optional(),
    })
    .meta({
      'x-kubernetes-validations': [
        {
          rule: '[has(self.secretRef), has(self.configMapRef), has(self.workspaceRef)].exists_one(set, set)',
          message: 'set exactly one of secretRef, configMapRef and workspaceRef',
        },
      ],
    });
}

const applyWindow = z.object({
  schedule: text('When the window opens, as a cron expression such as "0 22 * * MON-FRI".'),
  duration: duration('How long it stays open, such as 2h.'),
  timeZone: text('An IANA time zone such as Europe/Berlin. UTC when absent.').optional(),
});

/** The fields of forProvider that say when a plan may be applied. */
export function steeringFields(scope: Scope) {
  return {
    varsFrom: z
      .array(variableSource(scope))
      .max(100)
      .describe('Variables from other objects. A later entry overrides an earlier one, and vars override all.')
      .optional(),
    dependsOn: z
      .array(workspaceRef(scope))
      .describe('Workspaces that are applied before this one and destroyed after it.')
      .optional(),
    shareOutputsWith: z
      .array(z.string())
      .describe(
        'Other namespaces, with * as a wildcard, whose Workspaces may name this one in varsFrom and dependsOn. They get only the outputs that are not sensitive, and never hold up its destroy.',
      )
      .optional(),
    requireApproval: z
      .enum(['Never', 'Destructive', 'Always'])
      .describe(
        'Which plans wait for the annotation opentofu.upbound.io/approve: none (the default), those that delete or replace, or all. The destroy on deletion counts as destructive.',
      )
      .optional(),
    driftPolicy: z
      .enum(['Correct', 'Report'])
      .describe(
        'Whether an outside change is reverted (Correct, the default), or only reported until someone approves.',
      )
      .optional(),
    applyMode: z
      .enum(['SavedPlan', 'Direct'])
      .describe(
        'SavedPlan, the default, applies the very plan that was shown. With Direct, tofu plans again inside the apply, for modules whose data sources must be read by the same process. Direct cannot go with requireApproval or driftPolicy: Report.',
      )
      .optional(),
    maxApplyAttempts: count(
      'After so many failed applies or destroys of the same inputs, wait as RetriesExhausted for a change or a request to reconcile. No limit when absent.',
    )
      .min(1)
      .optional(),
    applyWindows: z
      .array(applyWindow)
      .describe('If any are given, an apply or destroy starts only while one is open.')
      .optional(),
  };
}

const counts = {
  add: count('Resources to create. A replacement counts here and in destroy.'),
  change: count('Resources to update in place.'),
  destroy: count('Resources to delete.'),
};

const stateCounts = {
  import: count('Resources to import.').optional(),
  move: count('Resources that get another address.').optional(),
  forget: count('Resources to drop from the state and leave in existence.').optional(),
};

const violations = (description: string) =>
  z
    .array(
      z.object({
        policy: text('Name of the PlanPolicy.'),
        rule: text('Name of its rule, or allowedSources or allowedProviders.'),
        effect: text('Deny, RequireApproval or Warn.'),
        address: text('The resource, source or provider that it is about. Absent if it is the whole plan.').optional(),
        message: text('What is wrong.'),
      }),
    )
    .describe(description)
    .optional();

const hold = z.object({
  reason: text('The reason of the UpToDate condition that this belongs to.'),
  token: text('The value for the annotation opentofu.upbound.io/acknowledge.').optional(),
  planId: text('The value for the annotation opentofu.upbound.io/approve.').optional(),
  lock: z
    .object({
      id: text(
        'The value for the annotation opentofu.upbound.io/unlock. Absent if tofu cannot release the lock.',
      ).optional(),
      who: text('The user and host that took it. Absent if the backend does not say.').optional(),
      operation: text('What it was taken for.').optional(),
      createdAt: timestamp('When it was taken.').optional(),
    })
    .describe("The backend's lock that is in the way.")
    .optional(),
  workspaces: z
    .array(z.string())
    .describe('The Workspaces that are waited for, as namespace/name, or the bare name of a cluster-scoped one.')
    .optional(),
  until: timestamp('When the wait ends by itself.').optional(),
  reverts: z.array(z.string()).describe('Resources on which the plan undoes an outside change.').optional(),
  violations: violations('What policies deny, up to 20.'),
  requests: z
    .array(
      z.object({
        annotation: text('The annotation that made the request.'),
        state: text('Refused or Waiting.'),
        message: text('Why.'),
      }),
    )
    .describe('Requests that have not been acted on.')
    .optional(),
});

/** The fields of status.atProvider that show what is about to happen, is happening and has happened. */
export const activityFields = {
  plan: z
    .object({
      id: text(
        'A hash of these changes, their values and the state that they apply to. Absent if the backend cannot save plans.',
      ).optional(),
      summary: text('The counts in short, such as +2 ~1 -0.'),
      ...counts,
      ...stateCounts,
      import: count('Resources to import.'),
      resources: z
        .array(
          z.object({ address: text('Address of the resource or output.'), action: text('What would be done to it.') }),
        )
        .describe('The changes, deletions first.'),
      omitted: count('How many changes did not fit in resources.'),
      violations: violations('What policies say against it, the strictest first, up to 20.'),
    })
    .describe('The plan that is not yet applied. Absent when there is none.')
    .optional(),
  progress: z
    .object({
      phase: text('Applying or Destroying.'),
      done: count('Steps that have ended.'),
      total: count('Steps in the plan.'),
      current: text('What is being worked on.').optional(),
    })
    .describe('Present during a long apply or destroy. It is written at most every 10 seconds.')
    .optional(),
  lastApply: z
    .object({
      planId: text('ID of its plan.').optional(),
      generation: count('The metadata.generation that was applied.').optional(),
      revision: text('The revision of the module.').optional(),
      result: text('Succeeded, Failed or Interrupted.'),
      startedAt: timestamp('When it began.'),
      finishedAt: timestamp('When it ended, or was found to have ended.').optional(),
      message: text('The error, if it did not succeed.').optional(),
      approvedBy: text('Who approved its plan, or "unknown". Absent if nobody had to.').optional(),
      approvedByVerified: z
        .boolean()
        .describe('Whether an admission policy keeps people from giving another name than their own.')
        .optional(),
      ...counts,
      ...stateCounts,
    })
    .describe('The last apply or destroy, with the counts of its plan.')
    .optional(),
  hold: hold.describe('What the UpToDate condition waits for or asks of a person, as fields for programs.').optional(),
  failedChecks: z
    .array(z.object({ address: text('Address of the check block.'), message: text('Its error message.') }))
    .describe('The check blocks that failed in the last plan. They stop nothing.')
    .optional(),
  failedAttempts: count(
    'How often the same apply or destroy has failed in a row. Absent once one succeeds or a plan is clean.',
  ).optional(),
  preview: z
    .object({
      isNew: z.boolean().describe('Whether there was no state to plan against.'),
      notes: z.array(z.string()).describe('Why a real run may plan something else.'),
    })
    .describe('How the last plan of a preview was made.')
    .optional(),
  movedFrom: text('The Workspace whose state this one has taken over.').optional(),
  runner: text('The runner Pod that it last ran in. Absent if tofu runs in the provider.').optional(),
};

export type ApplyWindow = z.infer<typeof applyWindow>;
export type VariableSource = z.infer<ReturnType<typeof variableSource>>;
export type PlanStatus = NonNullable<z.infer<typeof activityFields.plan>>;
export type Progress = NonNullable<z.infer<typeof activityFields.progress>>;
export type LastApply = NonNullable<z.infer<typeof activityFields.lastApply>>;
export type Approver = Pick<LastApply, 'approvedBy' | 'approvedByVerified'>;
export type HoldStatus = z.infer<typeof hold>;
export type ViolationStatus = NonNullable<HoldStatus['violations']>[number];
