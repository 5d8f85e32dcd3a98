import type { Logger } from 'pino';
import { PLAN_POLICY } from '../api/kinds.ts';
import type { PlanPolicy } from '../api/model.ts';
import { fingerprint } from '../common/digest.ts';
import { hasCode, wrapError } from '../common/errors.ts';
import type { KubeClient } from '../kube/client.ts';
import { Informer } from '../kube/informer.ts';
import { matches, type NamedPolicy, type PolicySubject, type Requirements, requirementsOf } from './match.ts';

/** The PlanPolicies of the cluster. */
export class Policies {
  readonly #client: KubeClient;
  readonly #informer: Informer<PlanPolicy, NamedPolicy>;
  #onChange = (): void => {};

  constructor(client: KubeClient, log: Logger) {
    this.#client = client;
    this.#informer = new Informer({
      client,
      log,
      resource: PLAN_POLICY,
      summarize: ({ metadata: { name }, spec }) => ({ metadata: { name }, spec }),
      onChange: (_, now, before) => {
        if (fingerprint(now) !== fingerprint(before)) this.#onChange();
      },
    });
  }

  watch(signal: AbortSignal, onChange: () => void): Promise<void> {
    this.#onChange = onChange;
    return this.#informer.run(signal);
  }

  /** Asks the API server, so that no policy which exists by now is missed. */
  async current(subject: PolicySubject): Promise<Requirements> {
    return matching(await wrapError('cannot read the PlanPolicies', () => this.#list()), subject);
  }

  /** Takes no request while the watch works, and may be a moment behind. */
  async lastSeen(subject: PolicySubject): Promise<Requirements> {
    const { state, items, failure } = this.#informer;
    const isWatching = state === 'synced' ? !failure : state === 'absent' && hasCode(failure, 404);
    return isWatching ? matching([...items.values()], subject) : this.current(subject);
  }

  async #list(): Promise<NamedPolicy[]> {
    try {
      return await this.#client.list<PlanPolicy>(PLAN_POLICY);
    } catch (error) {
      // Without the CRD there are no policies, and the provider's role may lack the kind too.
      if (hasCode(error, 403, 404) && !(await this.#client.serves(PLAN_POLICY))) return [];
      throw error;
    }
  }
}

function matching(policies: NamedPolicy[], subject: PolicySubject): Requirements {
  return requirementsOf(
    policies.filter(({ spec }) => matches(spec.match, subject)),
    subject,
  );
}
