import { createHmac, randomBytes } from 'node:crypto';
import { hasCode, wrapError } from '../common/errors.ts';
import type { KubeClient } from '../kube/client.ts';
import { keyOf } from '../kube/objects.ts';
import { PODS, SECRETS, type Secret } from '../kube/resources.ts';
import type { DirectoryName } from '../runner/protocol/runner.ts';
import { CONNECTION_KEY } from './template.ts';
import type { PodView } from './view.ts';

const TICKET_KEY = 'ticket';

export interface PodKeys {
  connection: Buffer;
  /** The runner never sees the key behind a ticket, so it can show one only for a directory that it was given. */
  ticketFor(directory: DirectoryName): string;
}

/** Any replica makes the Secret that a Pod waits for, so a crash between the two leaves nothing behind. */
export function ensureKeys(client: KubeClient, { namespace, name, uid, secretName }: PodView): Promise<PodKeys> {
  const secret = { namespace, name: secretName };
  const newKey = (): string => randomBytes(32).toString('base64');
  const create = (): Promise<Secret | undefined> =>
    client
      .create<Secret>(SECRETS, {
        metadata: { ...secret, ownerReferences: [{ apiVersion: PODS.apiVersion, kind: PODS.kind, name, uid }] },
        immutable: true,
        data: { [CONNECTION_KEY]: newKey(), [TICKET_KEY]: newKey() },
      })
      .catch((error: unknown) => (hasCode(error, 409) ? client.get<Secret>(SECRETS, secret) : Promise.reject(error)));

  return wrapError(`cannot make its key, Secret ${keyOf(secret)}`, async () => {
    const { data = {} } = (await client.get<Secret>(SECRETS, secret)) ?? (await create()) ?? {};
    const [connection, ticket] = [data[CONNECTION_KEY], data[TICKET_KEY]];
    if (!connection || !ticket) throw new Error('it lacks a key');
    return {
      connection: Buffer.from(connection, 'base64'),
      ticketFor: ({ uid, owner }) =>
        createHmac('sha256', ticket)
          .update(JSON.stringify([uid, owner.namespace, owner.name]))
          .digest('hex'),
    };
  });
}
