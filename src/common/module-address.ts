import { isAbsolute } from 'node:path';
import { pathToFileURL } from 'node:url';

const GETTERS = ['git', 'http', 'https', 's3', 'gcs', 'hg', 'file', 'oci'] as const;

/** `[getter::]location[//subdir][?query]`, with shorthands spelled out. */
export interface Address {
  getter: (typeof GETTERS)[number] | 'registry';
  location: string;
  /** Relative and normalized. Empty for the whole package. */
  subdir: string;
  /** As written, since a signed URL does not survive being encoded anew. */
  query: string;
}

type Place = Pick<Address, 'getter' | 'location'> & { subdir?: string };

const HOSTED_GIT = /^((?:github\.com|gitlab\.com|bitbucket\.org)\/[^/]+\/[^/]+)(?:\/(.*))?$/;
const ARCHIVE_SUFFIX = /\.(zip|tar|(?:tar\.|t)?(?:gz|bz2|xz|zst))$/;
const SCP_LIKE = /^([\w.-]+)@([^/:@]+):\/?(.+)$/;
const REGISTRY = /^(?:[\w-]+(?:\.[\w-]+)+(?::\d+)?\/)?[a-z\d][\w-]*\/[a-z\d][\w-]*\/[a-z\d]+$/i;

/** Errors never quote the address, which may hold a password in a form that we failed to recognize. */
export function parseAddress(text: string): Address {
  const trimmed = text.trim();
  if (trimmed === '') throw new Error('the module address is empty');
  if (/\p{Cc}/u.test(trimmed)) {
    throw new Error('the module address has a line break or control character; for HCL, use source: Inline');
  }
  const [, forced, path = '', query = ''] = trimmed.match(/^(?:([a-z\d]+)::)?([^?]*)(?:\?(.*))?$/is) ?? [];
  const split = path.indexOf('//', path.match(/^[a-z][a-z\d+.-]*:\/\//i)?.[0].length ?? 0);
  const place = locate(split < 0 ? path : path.slice(0, split), forced);
  const subdir = normalizeSubdir(`${place.subdir ?? ''}/${split < 0 ? '' : path.slice(split + 2)}`);
  if (place.getter !== 'registry' && !URL.canParse(place.location)) {
    throw new Error('the module address is not a valid URL; special characters in a password need percent-encoding');
  }
  return { getter: place.getter, location: place.location, subdir, query };
}

export function parameter({ query }: Address, name: string): string | undefined {
  return new URLSearchParams(query).get(name) || undefined;
}

export function withoutParameters(address: Address, ...names: string[]): Address {
  const kept = address.query.split('&').filter((pair) => !names.includes(pair.split('=')[0] ?? ''));
  return { ...address, query: kept.join('&') };
}

export function urlOf({ location, query }: Address): string {
  return query ? `${location}?${query}` : location;
}

/** The format of the archive that the address names, if it names one. */
export function archiveType(address: Address): string | undefined {
  if (['git', 'hg', 'oci', 'registry'].includes(address.getter)) return undefined;
  const given = parameter(address, 'archive');
  if (given) return /^(?:false|f|0)$/i.test(given) ? undefined : given;
  return new URL(address.location).pathname.match(ARCHIVE_SUFFIX)?.[1];
}

/** Like decodeURIComponent, but a stray percent sign stands for itself. */
export function percentDecoded(text: string): string {
  return text.replace(/(?:%[\da-f]{2})+/gi, (run) => Buffer.from(run.replaceAll('%', ''), 'hex').toString());
}

function locate(location: string, forced: string | undefined): Place {
  const scheme = location.match(/^([a-z][a-z\d+.-]*):\/\//i)?.[1]?.toLowerCase();
  if (scheme) return { getter: getterNamed(forced ?? scheme), location };
  const place = expandShorthand(location, forced);
  return forced ? { ...place, getter: getterNamed(forced) } : place;
}

function getterNamed(name: string): Address['getter'] {
  const getter = GETTERS.find((known) => known === name);
  if (getter) return getter;
  if (name === 'ssh') throw new Error('an ssh:// address needs git:: in front of it');
  throw new Error(`the protocol "${name.slice(0, 20)}" is not one of ${GETTERS.join(', ')}`);
}

function expandShorthand(location: string, forced: string | undefined): Place {
  const [, repository, subdir] = location.match(HOSTED_GIT) ?? [];
  if (repository) return { getter: 'git', location: `https://${repository.replace(/\.git$/, '')}.git`, subdir };
  const [, user, host, path] = location.match(SCP_LIKE) ?? [];
  if (user) return { getter: 'git', location: `ssh://${user}@${host}/${path}` };
  if (/^[^/]+\.amazonaws\.com\//.test(location)) return { getter: 's3', location: s3Url(location) };
  if (location.startsWith('www.googleapis.com/storage/')) return { getter: 'gcs', location: `https://${location}` };
  if (isAbsolute(location)) return { getter: 'file', location: pathToFileURL(location).href };
  if (!forced && REGISTRY.test(location)) return { getter: 'registry', location };
  throw new Error(
    'the module address is not a URL, a known shorthand, a registry address or an absolute path; ' +
      'for HCL, use source: Inline',
  );
}

/** Path style, which every version of tofu reads. */
function s3Url(location: string): string {
  const [, bucket, region, key] = location.match(/^([^/]+)\.s3(?:[.-]([^./]+))?\.amazonaws\.com\/(.*)$/) ?? [];
  return bucket ? `https://s3${region ? `-${region}` : ''}.amazonaws.com/${bucket}/${key}` : `https://${location}`;
}

function normalizeSubdir(subdir: string): string {
  const parts = subdir.split('/').filter((part) => part !== '' && part !== '.');
  if (parts.includes('..')) throw new Error('the subdirectory after // must not contain ".."');
  return parts.join('/');
}
