import PQueue from 'p-queue';
import type { Workspace } from '../api/model.ts';
import { formatDuration } from '../common/duration.ts';
import { messageOf } from '../common/errors.ts';
import { listSome } from '../common/text.ts';
import { conditionOf } from '../crossplane/conditions.ts';
import { keyOf } from '../kube/objects.ts';
import { PENDING_PLAN } from '../state/history.ts';
import { type Cluster, unlessForbidden } from './cluster.ts';
import { asMarkdown } from './diff-markdown.ts';
import { type DiffResult, diffLines, withUpstream } from './diff-result.ts';
import { Reported, TROUBLE, whenInterrupted } from './exit.ts';
import { holdOf } from './hold.ts';
import { type Manifest, readManifests } from './manifests.ts';
import { planJsonIn } from './plan.ts';
import { pollUntil } from './polling.ts';
import { hasFailed, reasonOf, upToDateMessage } from './predicates.ts';
import { type DraftOptions, type PreviewDraft, PreviewObjects, workspaceKindOf } from './preview-objects.ts';
import { Target } from './target.ts';

export interface DiffOptions extends DraftOptions {
  filename: string[];
  output?: 'json' | 'markdown';
  failOnDenial?: boolean;
}

const AT_ONCE = 4;
/** The kinds that a Workspace reads. */
const INPUT_KINDS = [
  'ConfigMap',
  'Secret',
  'ProviderConfig',
  'ClusterProviderConfig',
  'PlanPolicy',
  'GitRepository',
  'OCIRepository',
];

export async function diff(cluster: Cluster, options: DiffOptions): Promise<void> {
  const { terminal } = cluster;
  const { workspaces, notes } = sortOut(await readManifests(options.filename));
  const objects = new PreviewObjects(cluster);
  whenInterrupted(() => objects.close());
  const drafts: PreviewDraft[] = [];
  for (const manifest of workspaces) {
    const draft = await objects.draft(manifest, options);
    if (drafts.some(({ name }) => keyOf(name) === keyOf(draft.name)))
      throw new Error(`Workspace ${keyOf(draft.name)} is given twice`);
    drafts.push(draft);
  }
  await objects.removeExpired(drafts);

  let done = 0;
  const showProgress = (): void => terminal.showTransient(`Planning: ${done} of ${drafts.length} done`);
  showProgress();
  const alone = await new PQueue({ concurrency: AT_ONCE }).addAll(
    drafts.map((draft) => async () => {
      const result = await preview(cluster, objects, draft, options.timeout);
      done++;
      showProgress();
      return result;
    }),
  );

  const results = alone.map((result, index) =>
    withUpstream(result, drafts[index]?.object.spec.forProvider.varsFrom, alone),
  );
  if (options.output === 'json') terminal.printJson({ workspaces: results, notes });
  else if (options.output === 'markdown') terminal.print(asMarkdown(results, notes));
  else terminal.print(results.flatMap((result, index) => [...(index > 0 ? [''] : []), ...diffLines(result)]));
  terminal.note(...notes);
  const has = (kind: DiffResult['result']): boolean => results.some(({ result }) => result === kind);
  if (has('Error') || (has('Denied') && options.failOnDenial)) throw new Reported(TROUBLE);
  if (has('Changes') || has('Denied') || has('Waiting')) throw new Reported(1);
}

function sortOut(manifests: Manifest[]): { workspaces: Manifest[]; notes: string[] } {
  const named = (isMeant: (kind: string) => boolean): string =>
    listSome(
      manifests
        .filter((each) => !workspaceKindOf(each) && isMeant(each.kind))
        .map(({ kind, metadata }) => `${kind} ${metadata.name}`),
    );
  const workspaces = manifests.filter(workspaceKindOf);
  const [inputs, others] = [named((kind) => INPUT_KINDS.includes(kind)), named((kind) => kind.endsWith('Workspace'))];
  const notes = [
    workspaces.length === 0 && 'There is no Workspace among these objects.',
    inputs && `The plans use these as the cluster has them now, and not as they are given here: ${inputs}.`,
    others && `These are not planned, since they are no Workspaces of this provider: ${others}.`,
  ];
  return { workspaces, notes: notes.filter((note) => typeof note === 'string').filter(Boolean) };
}

async function preview(
  cluster: Cluster,
  objects: PreviewObjects,
  draft: PreviewDraft,
  timeoutMs: number,
): Promise<DiffResult> {
  try {
    const target = new Target(cluster, await objects.create(draft));
    const isDone = async (): Promise<boolean> => {
      if (!(await target.refresh())) throw new Error('its preview was deleted before it had a plan');
      return (
        conditionOf(target.workspace, 'Synced') !== undefined &&
        !['Planning', 'WaitingForRunner'].includes(reasonOf(target.workspace) ?? '')
      );
    };
    if (!(await pollUntil(isDone, timeoutMs))) {
      const why = upToDateMessage(target.workspace) || 'the provider is busy, or is not running';
      throw new Error(`no plan after ${formatDuration(timeoutMs)} (--timeout): ${why}`);
    }
    if (hasFailed(target.workspace)) throw new Error(conditionOf(target.workspace, 'Synced')?.message);
    return await resultOf(target, draft);
  } catch (error) {
    return {
      ...draft.name,
      result: 'Error',
      error: messageOf(error),
      violations: [],
      failedChecks: [],
      notes: draft.notes,
    };
  } finally {
    await objects.remove(draft.object.metadata);
  }
}

async function resultOf({ workspace, history }: Target, { name, notes }: PreviewDraft): Promise<DiffResult> {
  const { plan, preview, revision, failedChecks = [] } = workspace.status?.atProvider ?? {};
  const entry = await history.read(PENDING_PLAN).catch(unlessForbidden);
  const planJson = planJsonIn(entry);
  const violations = plan?.violations ?? holdOf(workspace).violations ?? [];
  return {
    ...name,
    result: reasonOf(workspace) === 'PolicyDenied' ? 'Denied' : plan ? 'Changes' : 'NoChanges',
    isNew: preview?.isNew,
    needsApproval: needsApproval(workspace),
    revision,
    plan: plan && { ...plan, text: entry?.plan },
    violations,
    failedChecks,
    notes: [
      ...notes,
      ...(preview?.notes ?? []),
      ...(plan && !entry ? ['Only its resources are shown. The text of the plan takes the right to get Secrets.'] : []),
    ],
    planJson,
  };
}

function needsApproval({ spec, status }: Workspace): boolean {
  const { requireApproval } = spec.forProvider;
  const { plan } = status?.atProvider ?? {};
  if (!plan) return false;
  const isAsked = plan.violations?.some(({ effect }) => effect === 'RequireApproval') ?? false;
  return isAsked || requireApproval === 'Always' || (requireApproval === 'Destructive' && plan.destroy > 0);
}
