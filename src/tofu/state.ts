import { isJsonObject, type Json, parseExact } from '../json.ts';

export interface Output {
  value: Json;
  type: Json;
  sensitive?: boolean;
}

/** What the provider needs to know of a state. */
export interface State {
  /** Empty until the state is first written. */
  lineage: string;
  serial: number;
  /** The address of each managed resource instance. */
  resources: string[];
  outputs: Record<string, Output>;
  /** By address. Secret, since an ID can be the secret itself. */
  ids: ReadonlyMap<string, string>;
}

interface StateFile {
  version: number;
  lineage?: string;
  serial?: number;
  outputs?: Record<string, Output>;
  resources?: {
    mode: string;
    module?: string;
    type: string;
    name: string;
    instances: { index_key?: string | number; deposed?: string; attributes?: { id?: unknown } }[];
  }[];
}

/** Where tofu leaves a state that it could not write to its backend. */
export const ERRORED_STATE = 'errored.tfstate';

export const NO_STATE: State = { lineage: '', serial: 0, resources: [], outputs: {}, ids: new Map() };

export function exists(state: State): boolean {
  return state.resources.length > 0 || Object.keys(state.outputs).length > 0;
}

/** Undefined if the text is encrypted, damaged or of a format that we do not know. */
export function parseState(text: string): State | undefined {
  let parsed: unknown;
  try {
    parsed = parseExact(text);
  } catch {
    return undefined;
  }
  if (!isJsonObject(parsed) || parsed.version !== 4) return undefined;
  const { lineage = '', serial = 0, outputs, resources } = parsed as unknown as StateFile;
  const instances = (resources ?? [])
    .filter(({ mode }) => mode === 'managed')
    .flatMap(({ module, type, name, instances }) =>
      instances.map(({ index_key: key, attributes, deposed }) => {
        const index = key === undefined ? '' : `[${typeof key === 'string' ? quoteKey(key) : key}]`;
        return {
          address: `${module ? `${module}.` : ''}${type}.${name}${index}`,
          id: deposed ? undefined : attributes?.id,
        };
      }),
    );
  const ids = new Map(instances.flatMap(({ address, id }) => (typeof id === 'string' ? [[address, id] as const] : [])));
  return { lineage, serial, resources: instances.map(({ address }) => address), outputs: outputs ?? {}, ids };
}

const ESCAPES: Record<string, string> = { '\n': '\\n', '\r': '\\r', '\t': '\\t', '"': '\\"', '\\': '\\\\' };

/** As tofu writes a key in an address, which is in HCL's quoting and not JSON's. */
function quoteKey(key: string): string {
  const escaped = key.replace(/["\\]|[^\p{L}\p{M}\p{N}\p{P}\p{S} ]/gu, (char) => {
    const hex = (char.codePointAt(0) ?? 0).toString(16);
    return ESCAPES[char] ?? (hex.length > 4 ? `\\U${hex.padStart(8, '0')}` : `\\u${hex.padStart(4, '0')}`);
  });
  return `"${escaped.replace(/([$%])\{/g, '$1$1{')}"`;
}

/** Whether the address is that of the resource, or of the block or module that has it. */
export function covers(address: string, resource: string): boolean {
  const isModule = /(^|\.)module\.[^.[]+(\[.*\])?$/.test(address);
  return resource === address || resource.startsWith(`${address}[`) || (isModule && resource.startsWith(`${address}.`));
}

export function resourceTypeOf(address: string): string | undefined {
  return address
    .replace(/\[("(?:[^"\\]|\\.)*"|\d+)\]/g, '')
    .split('.')
    .at(-2);
}
