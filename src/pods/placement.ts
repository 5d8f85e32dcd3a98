import type { Urgency } from '../scheduler/priority-queue.ts';
import { previewLimit } from '../scheduler/queue.ts';
import type { PodState } from './runner-pod.ts';

// Which Workspace runs in which Pod, and when a team gets another. Nothing here has an effect.

/** For so long a Workspace waits for the Pod that has its directory, although another has room. */
export const LOYALTY_MS = 30_000;
/** How much later than a change each kind of work counts as having come, so that none starves. */
const HANDICAP_MS: Record<Urgency, number> = { change: 0, retry: 10_000, check: 60_000 };
/** A tenant can write any number of ProviderConfigs, so their Pods have a limit together. */
export const MAX_TENANT_PODS = 4;

export interface Waiter {
  key: string;
  urgency: Urgency;
  waitedMs: number;
  /** The Pod that it last ran in. */
  preferred: string | undefined;
}

export interface Places {
  /** The name of a Pod, by the key of each Workspace that may run now. */
  assigned: Map<string, string>;
  /** Whether one is left that would take a new Pod. */
  needsPod: boolean;
}

/** `room` has the free places in each Pod of the team that takes work. */
export function place(waiters: Waiter[], room: ReadonlyMap<string, number>): Places {
  const left = new Map(room);
  const places: Places = { assigned: new Map(), needsPod: false };
  const rank = ({ urgency, waitedMs }: Waiter): number => HANDICAP_MS[urgency] - waitedMs;
  for (const { key, waitedMs, preferred = '' } of waiters.toSorted((a, b) => rank(a) - rank(b))) {
    const isLoyal = left.has(preferred) && waitedMs < LOYALTY_MS;
    // The others in the order of their names, so that the last Pod falls idle when it is not needed.
    const candidates = isLoyal ? [preferred] : [preferred, ...[...left.keys()].sort()];
    const pod = candidates.find((name) => (left.get(name) ?? 0) > 0);
    if (pod) {
      places.assigned.set(key, pod);
      left.set(pod, (left.get(pod) ?? 0) - 1);
    }
    places.needsPod ||= !pod && !isLoyal;
  }
  return places;
}

export interface PodFacts {
  team: string;
  teamNamespace: string;
  isTenantConfig: boolean;
  isPreview?: boolean | undefined;
  state: PodState;
  /** Whether a Workspace waits for a Pod of its team. */
  isAwaited: boolean;
  /** Whether it has just been told to go, so that another team gets a Pod. */
  isMakingWay: boolean;
  lastUsedAt: number;
}

/**
 * The limit that keeps a team from getting another Pod, if any, and the idle Pod that is to make way. Only a team
 * without a Pod takes one from another, or the two would keep taking it back.
 */
export function limitFor<Pod extends PodFacts>(
  {
    team,
    teamNamespace,
    isTenantConfig,
    isPreview = false,
  }: Pick<PodFacts, 'team' | 'teamNamespace' | 'isTenantConfig' | 'isPreview'>,
  all: Pod[],
  maxRunners: number,
): { limit: 'tenant' | 'all'; yielding: Pod | undefined } | undefined {
  const pods = all.filter((pod) => Boolean(pod.isPreview) === isPreview);
  const ofTenant = pods.filter((pod) => isTenantConfig && pod.isTenantConfig && pod.teamNamespace === teamNamespace);
  const counted = pods.filter(({ state }) => state !== 'stuck');
  const isTenantFull = ofTenant.length >= MAX_TENANT_PODS;
  if (!isTenantFull && counted.length < (isPreview ? previewLimit(maxRunners) : maxRunners)) return undefined;
  const crowd = isTenantFull ? ofTenant : counted;
  const mayTake = !crowd.some((pod) => pod.team === team || pod.isMakingWay);
  const idle = crowd.filter(({ state, isAwaited }) => (state === 'idle' || state === 'stuck') && !isAwaited);
  const yielding = mayTake ? idle.sort((a, b) => a.lastUsedAt - b.lastUsedAt)[0] : undefined;
  return { limit: isTenantFull ? 'tenant' : 'all', yielding };
}
