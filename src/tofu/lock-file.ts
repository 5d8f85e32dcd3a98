import { findCause } from '../errors.ts';
import { TofuError } from './diagnostics.ts';

export const LOCK_FILE = '.terraform.lock.hcl';

/** The providers whose locked version init refused because the module now asks for another. */
export function outgrownProviders(error: unknown): string[] {
  const details = findCause(error, TofuError)?.diagnostics.map(({ detail }) => detail) ?? [];
  const refusals = details
    .join(' ')
    .matchAll(/locked provider (\S+) \S+ does not match configured version constraint/g);
  return [...refusals].map(([, address = '']) => address);
}

export function providersIn(lockFile: string): string[] {
  return [...lockFile.matchAll(/^provider\s+"([^"]+)"/gm)].map(([, address = '']) => address);
}

/** For a file that tofu wrote. Unlike -upgrade, this leaves the other providers at their versions. */
export function withoutProviders(lockFile: string, addresses: string[]): string {
  return lockFile.replace(/^provider "([^"]+)" \{$.*?^\}\n?/gms, (block, address) =>
    addresses.includes(address) ? '' : block,
  );
}

/** The checksums that init records from a mirror or a cache are only those of its own platform. */
export function withoutChecksums(lockFile: string): string {
  return lockFile.replace(/^ +hashes = \[$.*?^ +\]\n/gms, '');
}
