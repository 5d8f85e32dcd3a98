import { findCause } from '../../common/errors.ts';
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

export interface LockedProvider {
  address: string;
  version: string | undefined;
  /** Only those of unpacked packages. */
  hashes: string[];
}

export function lockedProviders(lockFile: string): LockedProvider[] {
  const blocks = lockFile
    .replace(/\/\*.*?(?:\*\/|$)|(#|\/\/)[^\n]*|("[^"\n]*")/gs, '$2')
    .matchAll(/^[ \t]*provider[ \t]+"([^"\n]+)"[ \t]*\{([^{}]*)\}/gm);
  return [...blocks].map(([, address = '', body = '']) => ({
    address,
    version: body.match(/\bversion\s*=\s*"([\w.+-]+)"/)?.[1],
    hashes: body.match(/h1:[\w+/=]+/g) ?? [],
  }));
}

export function providersIn(lockFile: string): string[] {
  return lockedProviders(lockFile).map(({ address }) => address);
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
