import { randomUUID } from 'node:crypto';
import { hostname } from 'node:os';
import type { Logger } from 'pino';
import { fingerprint } from '../digest.ts';
import { forwardAbort } from '../interruption.ts';
import type { KubeClient } from '../kube/client.ts';
import { Election, type ElectionOptions } from '../kube/leader.ts';
import type { Flags } from './flags.ts';
import type { Shutdown } from './shutdown.ts';

/** The original provider's, so that its pod and ours never lead at once. */
const LEADER_LEASE = 'crossplane-leader-election-provider-opentofu';

/** Deployments with different selectors have Leases of their own. */
export function replicaGroupOf(labelSelector: string): string {
  return labelSelector ? fingerprint(labelSelector).slice(0, 8) : 'all';
}

export function electionFor(
  { client, log }: { client: KubeClient; log: Logger },
  namespace: string,
  labelSelector: string,
  process: ElectionOptions['process'],
): Election {
  const name = labelSelector ? `${LEADER_LEASE}-${replicaGroupOf(labelSelector)}` : LEADER_LEASE;
  return new Election({ client, log, lease: { namespace, name }, identity: `${hostname()}_${randomUUID()}`, process });
}

export interface Duties {
  serveWorkspaces: (signal: AbortSignal) => Promise<void>;
  /** What only one replica may do. */
  keepAccounts: (signal: AbortSignal) => Promise<void>;
}

/** Runs each duty whenever the flags and the leader Lease give it to this process, until it shuts down. */
export async function performDuties(
  flags: Flags,
  election: Election,
  shutdown: Shutdown,
  log: Logger,
  { serveWorkspaces, keepAccounts }: Duties,
): Promise<void> {
  const { plans: stop } = shutdown;
  const both = (): Promise<unknown> =>
    Promise.all([
      serveWorkspaces(stop),
      flags.sharding ? wheneverLeading(election, stop, keepAccounts) : keepAccounts(stop),
    ]);
  const onLost = (why: string): void => {
    log.error(why);
    process.exitCode = 1;
    shutdown.begin(why, 0);
  };
  await (flags.leaderElection && !flags.sharding ? election.lead(stop, onLost, both) : both());
}

/** For work that can simply stop when the Lease is lost, and start again when it is won back. */
async function wheneverLeading(
  election: Election,
  stop: AbortSignal,
  work: (term: AbortSignal) => Promise<unknown>,
): Promise<void> {
  while (!stop.aborted) {
    const term = new AbortController();
    const unlink = forwardAbort(stop, term);
    const onLost = (): void => term.abort();
    await election.lead(stop, onLost, () => work(term.signal)).finally(unlink);
  }
}
