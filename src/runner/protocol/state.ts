import type { Content } from '../../common/content.ts';
import { isJsonObject, type Json } from '../../common/json.ts';
import { readJson, type Shape } from '../../common/json-stream.ts';
import { escapeAsHcl } from '../../common/quoting.ts';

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
  ids: Record<string, string>;
}

interface StateJson {
  version: number;
  lineage?: string;
  serial?: number;
  outputs?: Record<string, Output>;
  resources?: {
    mode: string;
    module?: string;
    type: string;
    name: string;
    instances: { index_key?: string | number; deposed?: string; attributes?: Record<string, Json> }[];
  }[];
}

interface Instance {
  address: string;
  type: string;
  attributes: Record<string, Json> | undefined;
  deposed: string | undefined;
}

/** Longer outputs are not read whole, so they must not be used. */
export const MAX_OUTPUTS_LENGTH = 4 << 20;

const INSTANCE: Shape = { index_key: true, deposed: true, attributes: { id: true } };
const STATE_JSON: Shape = {
  version: true,
  lineage: true,
  serial: true,
  outputs: 2 * MAX_OUTPUTS_LENGTH,
  resources: { '*': { mode: true, module: true, type: true, name: true, instances: { '*': INSTANCE } } },
};

/** Where tofu leaves a state that it could not write to its backend. */
export const ERRORED_STATE = 'errored.tfstate';
export const DEFAULT_WORKSPACE = 'default';

export const NO_STATE: State = { lineage: '', serial: 0, resources: [], outputs: {}, ids: {} };

export function exists(state: State): boolean {
  return state.resources.length > 0 || Object.keys(state.outputs).length > 0;
}

/** Undefined if it is encrypted, damaged or of a format that we do not know. */
export async function parseState(content: Content): Promise<State | undefined> {
  const parsed = await readJson(content, STATE_JSON);
  if (!isJsonObject(parsed) || parsed.version !== 4) return undefined;
  const { lineage = '', serial = 0, outputs, resources } = parsed as unknown as StateJson;
  const instances = instancesOf(resources);
  const ids = Object.fromEntries(
    instances.flatMap(({ address, attributes, deposed }) =>
      typeof attributes?.id === 'string' && !deposed ? [[address, attributes.id] as const] : [],
    ),
  );
  return { lineage, serial, resources: instances.map(({ address }) => address), outputs: outputs ?? {}, ids };
}

/** The managed resource instances of a state that is not encrypted, with all their attributes. */
export async function readInstances(content: Content): Promise<Instance[]> {
  const parsed = await readJson(content, { resources: true });
  if (!isJsonObject(parsed)) throw new Error('the state is not JSON');
  return instancesOf((parsed as unknown as StateJson).resources);
}

function instancesOf(resources: StateJson['resources']): Instance[] {
  return (resources ?? [])
    .filter(({ mode }) => mode === 'managed')
    .flatMap(({ module, type, name, instances }) =>
      instances.map(({ index_key: key, attributes, deposed }) => {
        const index = key === undefined ? '' : `[${typeof key === 'string' ? `"${escapeAsHcl(key)}"` : key}]`;
        return { address: `${module ? `${module}.` : ''}${type}.${name}${index}`, type, attributes, deposed };
      }),
    );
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
