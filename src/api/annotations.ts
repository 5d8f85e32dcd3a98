import type { ObjectName } from '../kube/objects.ts';

/** Requests to the provider. It never removes one, because GitOps would put it back. */
const PREFIX = 'opentofu.upbound.io/';

export const ACKNOWLEDGE = `${PREFIX}acknowledge`;
export const APPROVE = `${PREFIX}approve`;
export const CANCEL = `${PREFIX}cancel`;
export const FORGET = `${PREFIX}forget`;
export const MOVED_FROM = `${PREFIX}moved-from`;
export const MOVED_TO = `${PREFIX}moved-to`;
export const REPLACE = `${PREFIX}replace`;
export const UNLOCK = `${PREFIX}unlock`;

/** The provider's own note of the state that the object has seen, so that an older backup of the store is noticed. */
export const LAST_STATE = `${PREFIX}last-state`;

/** Reads `[<namespace>/]<name>`, or `/<name>` for cluster scope. A bare name is in `home`. Undefined if it is neither. */
export function parseWorkspaceReference(value: string, home: string | undefined): ObjectName | undefined {
  const [, namespace = home, name] = value.trim().match(/^(?:([a-z0-9-]{0,63})\/)?([a-z0-9][a-z0-9.-]{0,252})$/) ?? [];
  return name ? { namespace: namespace || undefined, name } : undefined;
}

/** As the annotations of a Workspace in `home` name it. */
export function formatWorkspaceReference({ namespace, name }: ObjectName, home: string | undefined): string {
  return namespace === home ? name : `${namespace ?? ''}/${name}`;
}

export interface AddressedRequest {
  token: string;
  addresses: string[];
}

/** Reads `<token>:<address>[,...]`. A comma inside a quoted key belongs to the address. */
export function parseAddressedRequest(value: string): AddressedRequest {
  // A token such as a time has colons of its own; an address has them only inside quotes.
  const colon = value.slice(0, `${value}"`.indexOf('"')).lastIndexOf(':');
  if (colon < 0) return { token: value.trim(), addresses: [] };
  const addresses = value.slice(colon + 1).match(/(?:"(?:[^"\\]|\\.)*"?|[^,"])+/gs) ?? [];
  return { token: value.slice(0, colon).trim(), addresses: addresses.map((address) => address.trim()).filter(Boolean) };
}
