import { createDecipheriv, pbkdf2 } from 'node:crypto';
import { promisify } from 'node:util';
import { gunzipSync } from 'node:zlib';
import type { Tenant } from '../support/tenant.ts';
import { parseExact } from './exact-json.ts';
import { passphraseOf } from './model.ts';

export interface State {
  /** The one key that opens the state, such as `key 3`, or `none`. */
  encryption: string;
  /** Everything that the state has on each instance, by its address. */
  instances: Record<string, unknown>;
  outputs: Record<string, { value: unknown; type: unknown; sensitive?: boolean }>;
}

/** Reads a state file without running tofu. No file is the same as an empty one. */
export async function parseState(text: string | undefined): Promise<State> {
  const envelope = JSON.parse(text || '{}');
  const { encryption, content } = envelope.encrypted_data
    ? await decrypt(envelope)
    : { encryption: 'none', content: text || '{}' };
  const { resources = [], outputs = {} } = parseExact(content);
  const instances = Object.fromEntries(resources.flatMap(instancesOf));
  const isEmpty = resources.length === 0 && Object.keys(outputs).length === 0;
  return { encryption: isEmpty ? 'none' : encryption, instances, outputs };
}

function instancesOf({ module, mode, type, name, instances, ...shared }): [string, unknown][] {
  const address = [module, mode !== 'managed' && mode, type, name].filter(Boolean).join('.');
  return instances.map(({ index_key: key, deposed, sensitive_attributes: marks = [], ...instance }) => [
    // tofu gives a deposed object a random key, and lists sensitive paths in no fixed order.
    `${address}${key === undefined ? '' : `[${key}]`}${deposed ? ` (deposed ${instance.attributes.id})` : ''}`,
    { ...shared, ...instance, sensitive_attributes: marks.map((path) => JSON.stringify(path)).sort() },
  ]);
}

async function decrypt({ meta, encrypted_data: encoded }): Promise<{ encryption: string; content: string }> {
  const data = Buffer.from(encoded, 'base64');
  for (const [provider, parameters] of Object.entries<string>(meta)) {
    const number = Number(provider.match(/\d+$/)?.[0]);
    const { salt, iterations, key_length, hash_function } = JSON.parse(Buffer.from(parameters, 'base64').toString());
    const derive = promisify(pbkdf2);
    const key = await derive(passphraseOf(number), Buffer.from(salt, 'base64'), iterations, key_length, hash_function);
    const decipher = createDecipheriv('aes-256-gcm', key, data.subarray(0, 12)).setAuthTag(data.subarray(-16));
    try {
      const content = Buffer.concat([decipher.update(data.subarray(12, -16)), decipher.final()]).toString();
      return { encryption: `key ${number}`, content };
    } catch {
      // The metadata may also name a fallback key, which does not open it.
    }
  }
  return { encryption: 'an unknown key', content: '{"outputs":{"unreadable":{"value":true}}}' };
}

/** The state file that the `kubernetes` backend holds under this `secret_suffix`. */
export async function readBackend(tenant: Tenant, workspace: string, suffix: string): Promise<string | undefined> {
  const secrets = await tenant.stateSecrets();
  const packed = secrets.find(({ metadata }) => metadata.name === `tfstate-${workspace}-${suffix}`)?.data?.tfstate;
  return packed && gunzipSync(Buffer.from(packed, 'base64')).toString();
}
