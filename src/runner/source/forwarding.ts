import { type Address, parseAddress, urlOf, withoutParameters } from '../../common/module-address.ts';
import { Access, type Offer } from './access.ts';
import { send, successful, textOf } from './http.ts';
import type { Job } from './origin.ts';

const ENTITIES: Record<string, string> = { '&amp;': '&', '&quot;': '"', '&lt;': '<', '&gt;': '>', '&#39;': "'" };

/**
 * Asks an HTTP address where its module is. We follow the answer ourselves, so that a poll of a git repository
 * behind it stays cheap. Undefined if we cannot connect, where tofu with its wider trust store still may.
 */
export async function forwardedAddress(address: Address, offer: Offer, job: Job): Promise<Address | undefined> {
  const query = [withoutParameters(address, 'archive').query, 'terraform-get=1'].filter(Boolean).join('&');
  const env = await new Access(offer, []).environment(job.directory);
  const response = await send(urlOf({ ...address, query }), { env, signal: job.signal }).catch(() => undefined);
  job.signal.throwIfAborted();
  if (!response) return undefined;
  const header = successful(response).headers['x-terraform-get']?.toString();
  if (header) response.destroy();
  const target = header || metaAddress(await textOf(response));
  if (!target) {
    throw new Error('the server sent no X-Terraform-Get; a git repository needs git:: in front, an archive ?archive=');
  }
  const next = parseAddress(/^\.{0,2}\//.test(target) ? new URL(target, address.location).href : target);
  if (/^file:/i.test(next.location)) throw new Error('the server named a local path as the module');
  return { ...next, subdir: [next.subdir, address.subdir].filter(Boolean).join('/') };
}

/** The content of `<meta name="terraform-get">`. */
export function metaAddress(html: string): string | undefined {
  for (const [tag] of html.matchAll(/<meta\s[^<>]{0,8192}>/gi)) {
    const attribute = (name: string): string | undefined =>
      tag
        .match(new RegExp(`\\s${name}\\s*=\\s*(?:"([^"]*)"|'([^']*)'|([^\\s>]+))`, 'i'))
        ?.slice(1)
        .join('');
    if (attribute('name') !== 'terraform-get') continue;
    return attribute('content')?.replace(/&#?\w+;/g, (entity) => ENTITIES[entity] ?? entity);
  }
  return undefined;
}
