import type { ObjectName } from '../kube/objects.ts';

/** Requests to the provider. It never removes one, because GitOps would put it back. */
const PREFIX = 'opentofu.upbound.io/';

export const ACKNOWLEDGE = `${PREFIX}acknowledge`;
export const APPROVE = `${PREFIX}approve`;
export const APPROVED_BY = `${PREFIX}approved-by`;
export const CANCEL = `${PREFIX}cancel`;
export const FORGET = `${PREFIX}forget`;
export const IMPORT = `${PREFIX}import`;
export const MOVED_FROM = `${PREFIX}moved-from`;
export const MOVED_TO = `${PREFIX}moved-to`;
export const REPLACE = `${PREFIX}replace`;
export const UNLOCK = `${PREFIX}unlock`;

/** On a preview: how long after its creation it is removed. */
export const PREVIEW_TTL = `${PREFIX}preview-ttl`;
/** On a preview: the `[<kind>/]<name>` of the config that the real run would use, for the policies that match by it. */
export const REAL_CONFIG = `${PREFIX}real-config`;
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

const NAME = String.raw`[\p{ID_Start}_][\p{ID_Continue}-]*`;
/** A quoted key may have a template's braces only in their escaped form. */
const INSTANCE = String.raw`${NAME}(?:\[(?:\d+|"(?:\$\$\{|%%\{|\\.|(?![$%]\{)[^"\\\n])*")\])?`;
const MANAGED_RESOURCE = new RegExp(String.raw`^(?:module\.${INSTANCE}\.)*(?!module\.)${NAME}\.${INSTANCE}$`, 'u');

export interface ImportRequest {
  token: string;
  address: string;
  id: string;
}

/** The ID begins after the first `=` that is not in a quoted key. */
export function splitImportRequest(value: string): { request: AddressedRequest; id: string } {
  const [, head = '', id = ''] = value.match(/^((?:"(?:[^"\\]|\\.)*"|[^"=])*)=(.*)$/s) ?? [];
  return { request: parseAddressedRequest(head), id: id.trim() };
}

/** Reads `<token>:<address>=<id>`. Its errors never quote the value, since an ID can be a secret. */
export function parseImportRequest(value: string): ImportRequest {
  const { request, id } = splitImportRequest(value);
  const { token, addresses } = request;
  const [address] = addresses;
  if (!token || !address || !id) throw new Error('its value must be <token>:<address>=<id>');
  if (addresses.length > 1 || !MANAGED_RESOURCE.test(address))
    throw new Error('its address must be that of one resource, such as module.app.aws_s3_bucket.logs["eu"]');
  return { token, address, id };
}

/** Part of each error that an import causes, by which the kubectl plugin knows what to advise. */
export const IMPORT_BLOCKS = `nothing is applied until ${IMPORT} is corrected or removed`;
