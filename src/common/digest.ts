import { createHash } from 'node:crypto';

export function sha256(content: string | Uint8Array): string {
  return createHash('sha256').update(content).digest('hex');
}

/** A short stand-in for plain data, for telling whether it changed. */
export function fingerprint(...parts: unknown[]): string {
  return sha256(JSON.stringify(parts)).slice(0, 32);
}
