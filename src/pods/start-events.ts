import type { KubeClient } from '../kube/client.ts';
import { EVENTS } from '../kube/resources.ts';
import { type Cause, describeCause, type PodView } from './view.ts';

/** These keep a Pod in ContainerCreating, and its status does not tell of them. */
const OBSTACLES = ['FailedMount', 'FailedAttachVolume', 'FailedCreatePodSandBox'];

interface PodEvent extends Cause {
  lastTimestamp?: string | null;
}

/** The latest event that says why a Pod does not start. */
export async function obstacleInEvents(client: KubeClient, pod: PodView): Promise<string | undefined> {
  const selection = { namespace: pod.namespace, fieldSelector: `involvedObject.uid=${pod.uid},type=Warning` };
  const obstacles = (await client.list<PodEvent>(EVENTS, selection)).filter(
    // The Secret with its key is made after the Pod, so the first attempt to mount that can fail.
    ({ reason = '', message }) => OBSTACLES.includes(reason) && !message?.includes(pod.secretName),
  );
  return describeCause(obstacles.sort((a, b) => (a.lastTimestamp ?? '').localeCompare(b.lastTimestamp ?? '')).at(-1));
}
