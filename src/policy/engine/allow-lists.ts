import { type Address, parseAddress, percentDecoded } from '../../common/module-address.ts';
import { matchesWildcard } from '../../common/wildcard.ts';
import { describeViolation, type Violation } from './rules.ts';

/** What one policy lets run. A list that is absent allows anything. */
export interface AllowLists {
  policy: string;
  sources?: string[] | undefined;
  providers?: string[] | undefined;
}

/** A module or a provider may not run. */
export class NotAllowed extends Error {
  readonly violations: Violation[];

  constructor(violations: Violation[]) {
    super(violations.map(describeViolation).join('; '));
    this.violations = violations;
  }
}

const DEFAULT_REGISTRY = 'registry.opentofu.org/';
const BUILT_IN = 'terraform.io/builtin/';

/** For a module's address. One that is relative is a part of the module that calls it. */
export function checkAddress(lists: AllowLists[], address: string): Violation[] {
  return /^\.\.?[/\\]/.test(address) ? [] : checkSource(lists, address.trim(), spellingsOf(address));
}

/** `spellings` are the ways in which a pattern may name the source. */
export function checkSource(lists: AllowLists[], source: string, spellings = [source]): Violation[] {
  return lists.flatMap(({ policy, sources }) => {
    const patterns = sources?.map((pattern) => pattern.replace(/^(?:git::)?([\w.-]+@[^/:]+):/, 'ssh://$1/'));
    if (isAllowed(patterns, spellings)) return [];
    return { policy, rule: 'allowedSources', effect: 'Deny', address: source, message: 'this source is not allowed' };
  });
}

/** `address` is in full, such as registry.opentofu.org/hashicorp/aws. */
export function checkProvider(lists: AllowLists[], address: string): Violation[] {
  return lists.flatMap(({ policy, providers }) => {
    const patterns = providers?.map((pattern) => pattern.toLowerCase());
    if (address.startsWith(BUILT_IN) || isAllowed(patterns, inRegistry(address))) return [];
    return { policy, rule: 'allowedProviders', effect: 'Deny', address, message: 'this provider is not allowed' };
  });
}

function isAllowed(patterns: string[] | undefined, spellings: string[]): boolean {
  return patterns?.some((pattern) => spellings.some((spelling) => fits(pattern, spelling))) ?? true;
}

/** Part by part, or a `*` in the host could stand for another host and its path, and one in the path for a query. */
function fits(pattern: string, spelling: string): boolean {
  const [wanted, given] = [partsOf(pattern), partsOf(spelling)];
  if (wanted.length === 1) return matchesWildcard(pattern, given[0] ?? '');
  return wanted.length === given.length && wanted.every((part, index) => matchesWildcard(part, given[index] ?? ''));
}

/** All up to the end of the host, and then the path and the query if there are such. */
function partsOf(text: string): string[] {
  const [, ...parts] = text.match(/^((?:[^/]*:\/\/)?[^/]*)(?:\/([^?]*)(?:\?(.*))?)?$/s) ?? [];
  return parts.filter((part) => part !== undefined);
}

function inRegistry(address: string): string[] {
  return [address, address.startsWith(DEFAULT_REGISTRY) ? address.slice(DEFAULT_REGISTRY.length) : address];
}

/**
 * With shorthands spelled out and without a login, so that the host comes first whatever the address looks like. An
 * address that cannot be read, or that climbs out of its path, has none.
 */
function spellingsOf(text: string): string[] {
  let address: Address;
  try {
    address = parseAddress(text);
  } catch {
    return [];
  }
  const { getter, location, subdir, query } = address;
  if (/[/\\]\.\.([/\\]|$)|\\/.test(percentDecoded(location))) return [];
  const directory = subdir && `//${subdir}`;
  const endings = ['', directory, `${directory}${query && `?${query}`}`];
  const places = placesOf(getter, location).flatMap((place) => [place, place.replace(/(\/.*)\.git$/, '$1')]);
  return places.flatMap((place) => endings.map((ending) => place + ending));
}

function placesOf(getter: Address['getter'], location: string): string[] {
  if (getter === 'registry') return inRegistry(location.split('/').length > 3 ? location : DEFAULT_REGISTRY + location);
  const { protocol, username, host, pathname } = new URL(location);
  const users = protocol === 'ssh:' && username ? ['', `${username}@`] : [''];
  const urls = users.map((user) => `${protocol}//${user}${host}${pathname}`);
  return [host + pathname, ...urls, ...urls.map((url) => `${getter}::${url}`)];
}
