import type { ConfigRef } from '../api/common.ts';
import { familyOf } from '../api/kinds.ts';
import type { Usage, Workspace } from '../api/model.ts';
import { fingerprint } from '../common/digest.ts';
import { type KubeClient, retryOnConflict } from '../kube/client.ts';
import { Editor } from '../kube/editor.ts';
import type { ObjectName } from '../kube/objects.ts';
import { MANAGED_FINALIZER } from './annotations.ts';
import { controlledBy, controllerOf, refuseForeign } from './ownership.ts';

const MAX_LABEL_LENGTH = 63;
const USAGE_FINALIZER = 'finalizer.providerconfigusage.crossplane.io';

/** Records that the Workspace uses its config. The garbage collector removes the record with the Workspace. */
export function trackUsage(client: KubeClient, workspace: Workspace): Promise<void> {
  const { apiVersion, kind, metadata, spec } = workspace;
  const resource = familyOf(metadata).usage;
  const name = { namespace: metadata.namespace, name: metadata.uid };
  const { name: configName, kind: configKind } = spec.providerConfigRef;
  const labels = {
    'crossplane.io/provider-config': asLabelValue(configName),
    ...(configKind && { 'crossplane.io/provider-config-kind': configKind }),
  };
  const ownerReferences = [controlledBy(workspace)];
  const providerConfigRef = { name: configName, ...(configKind && { kind: configKind }) };
  const fields = { providerConfigRef, resourceRef: { apiVersion, kind, name: metadata.name } };
  return retryOnConflict(async () => {
    const usage = await client.get<Usage>(resource, name);
    if (!usage) {
      const draft = { apiVersion, kind: resource.kind, metadata: { ...name, labels, ownerReferences }, ...fields };
      await client.create<Usage>(resource, draft);
      return;
    }
    refuseForeign(usage, workspace);
    const recorded: ConfigRef = usage.providerConfigRef;
    if (controllerOf(usage) && recorded.name === configName && recorded.kind === configKind) return;
    const updated = { ...usage.metadata, labels: { ...usage.metadata.labels, ...labels }, ownerReferences };
    await client.replace<Usage>(resource, { ...usage, metadata: updated, ...fields });
  });
}

/** Whether it is being deleted, and held by the finalizer that the latest original provider puts on each. */
export function isHeldByFinalizer({ metadata }: Usage): boolean {
  return Boolean(metadata.deletionTimestamp && metadata.finalizers?.includes(USAGE_FINALIZER));
}

/** Takes that finalizer off. False if it is too early, because the Workspace has yet to be destroyed with its config. */
export async function releaseUsage(client: KubeClient, name: ObjectName): Promise<boolean> {
  const family = familyOf(name);
  const usage = await client.get<Usage>(family.usage, name);
  if (!usage || !isHeldByFinalizer(usage)) return true;
  const owner = controllerOf(usage);
  const workspace =
    owner && (await client.get<Workspace>(family.workspace, { namespace: name.namespace, name: owner.name }));
  const { uid, deletionTimestamp, finalizers } = workspace?.metadata ?? {};
  if (uid === owner?.uid && deletionTimestamp && finalizers?.includes(MANAGED_FINALIZER)) return false;
  await new Editor(client, family.usage, usage).removeFinalizer(USAGE_FINALIZER);
  return true;
}

/** An object's name can be four times as long as a label's value. */
function asLabelValue(name: string): string {
  return name.length <= MAX_LABEL_LENGTH ? name : `${name.slice(0, 50)}-${fingerprint(name).slice(0, 12)}`;
}
