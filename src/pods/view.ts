import { truncate } from '../common/text.ts';
import type { KubeObject } from '../kube/objects.ts';
import type { PodReference } from '../runner/protocol/pod.ts';
import {
  APPLYING_LABEL,
  CONFIG_ANNOTATION,
  CONTAINER,
  idleMsIn,
  NAMESPACE_LABEL,
  PREVIEW_LABEL,
  PROVIDER_ANNOTATION,
  SECRET_ANNOTATION,
  TEAM_LABEL,
  TEMPLATE_ANNOTATION,
} from './template.ts';

export interface Cause {
  reason?: string;
  message?: string;
}

interface ContainerStatus {
  name: string;
  state?: { waiting?: Cause; running?: object; terminated?: Cause & { exitCode: number } };
}

export interface Pod extends KubeObject {
  spec?: { containers?: { name: string; image: string }[] };
  status?: Cause & {
    phase?: string;
    podIP?: string;
    conditions?: (Cause & { type: string; status: string })[];
    initContainerStatuses?: ContainerStatus[];
    containerStatuses?: ContainerStatus[];
  };
}

/** What Kubernetes says of a runner Pod. Unlike what the runner says, it is trusted. */
export interface PodView extends PodReference {
  resourceVersion: string;
  team: string;
  /** Of its Workspaces. Empty for cluster-scoped ones. */
  teamNamespace: string;
  /** Whether its config is one that a tenant can write. */
  isTenantConfig: boolean;
  isPreview: boolean;
  template: string;
  providerHash: string;
  secretName: string;
  idleMs: number;
  isProtected: boolean;
  /** Set while its container runs. */
  address: string | undefined;
  /** When its grace ends, if it has been deleted. */
  goneBy: number | undefined;
  /** How its container ended. This alone proves that no tofu runs in it. */
  termination: string | undefined;
  /** Why it will never run again. A Pod on a lost node is marked as failed although it may still be running. */
  failure: string | undefined;
  /** Why it does not start. */
  obstacle: string | undefined;
}

const MAX_CAUSE_LENGTH = 600;
const USUAL_WAITS = ['ContainerCreating', 'PodInitializing'];

export function viewOf({ metadata, status = {} }: Pod): PodView {
  const { namespace = '', name, uid, resourceVersion, labels = {}, annotations = {}, deletionTimestamp } = metadata;
  const { running, terminated } = status.containerStatuses?.find((each) => each.name === CONTAINER)?.state ?? {};
  const condition = (type: string, value: string): Cause | undefined =>
    status.conditions?.find((each) => each.type === type && each.status === value);
  const waiting = [...(status.initContainerStatuses ?? []), ...(status.containerStatuses ?? [])]
    .map(({ state }) => state?.waiting)
    .find((cause) => cause && !USUAL_WAITS.includes(cause.reason ?? ''));
  const ofPod = describeCause(status) ?? describeCause(condition('DisruptionTarget', 'True'));
  // The message is the end of the runner's own log, to which a module can write. It matters only for a failed start.
  const isFailedStart = terminated?.exitCode === 1 || terminated?.reason === 'StartError';
  const exit = terminated && { reason: `${terminated.reason ?? 'Error'}, exit code ${terminated.exitCode}` };
  const ofContainer = describeCause(isFailedStart ? { ...terminated, ...exit } : exit);
  const termination = ofContainer && [ofPod, ofContainer].filter(Boolean).join('; ');
  return {
    namespace,
    name,
    uid,
    resourceVersion,
    team: labels[TEAM_LABEL] ?? '',
    teamNamespace: labels[NAMESPACE_LABEL] ?? '',
    isTenantConfig: Boolean(labels[NAMESPACE_LABEL] && annotations[CONFIG_ANNOTATION]?.startsWith('ProviderConfig/')),
    isPreview: labels[PREVIEW_LABEL] === 'true',
    template: annotations[TEMPLATE_ANNOTATION] ?? '',
    providerHash: annotations[PROVIDER_ANNOTATION] ?? '',
    secretName: annotations[SECRET_ANNOTATION] ?? '',
    idleMs: idleMsIn(annotations),
    isProtected: labels[APPLYING_LABEL] === 'true',
    address: running && status.podIP,
    goneBy: deletionTimestamp ? Date.parse(deletionTimestamp) : undefined,
    termination,
    failure: termination ?? (status.phase === 'Failed' ? (ofPod ?? 'Failed') : undefined),
    obstacle: describeCause(waiting ?? condition('PodScheduled', 'False')),
  };
}

export function describeCause({ reason, message }: Cause = {}): string | undefined {
  return truncate([reason, message?.trim()].filter(Boolean).join(': '), MAX_CAUSE_LENGTH) || undefined;
}
