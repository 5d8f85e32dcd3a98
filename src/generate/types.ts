import { isLosslessNumber } from 'lossless-json';
import { isJsonObject, type Json } from '../common/json.ts';
import type { FieldNames } from './field-names.ts';

/** A type as tofu writes it in JSON. The last item of an object lists its optional attributes. */
export type Type =
  | 'string'
  | 'number'
  | 'bool'
  | 'dynamic'
  | ['list' | 'set' | 'map', Type]
  | ['tuple', Type[]]
  | ['object', Record<string, Type>, string[]?];

/** As much of Kubernetes' schemas as is generated. */
export interface Schema {
  type?: string;
  description?: string;
  properties?: Record<string, Schema>;
  required?: string[];
  items?: Schema;
  additionalProperties?: Schema;
  minItems?: number;
  maxItems?: number;
  [more: string]: unknown;
}

/** How the template turns the value of a field into that of a variable. It is empty where they are the same. */
export interface Mapping {
  /** Of the variable or attribute, if it is not that of the field. */
  name?: string;
  /** Of an object, by field. */
  fields?: Record<string, Mapping>;
  /** Of each item of a list or map. */
  each?: Mapping;
  /** Of a tuple that is written as an object. */
  items?: Mapping[];
}

export const ANY: Schema = { 'x-kubernetes-preserve-unknown-fields': true };
/** Without this, a server-side apply that empties an object makes it null. */
export const OBJECT: Schema = { type: 'object', 'x-kubernetes-map-type': 'atomic' };
/** Crossplane hands numbers to functions as floats, which would round a larger one. */
const NUMBER: Schema = { type: 'number', minimum: Number.MIN_SAFE_INTEGER, maximum: Number.MAX_SAFE_INTEGER };
const SIMPLE = { string: { type: 'string' }, number: NUMBER, bool: { type: 'boolean' }, dynamic: ANY };

/** `path` is the variable with the attributes that lead to this type. */
export function translate(type: Type, path: string, names: FieldNames): { schema: Schema; mapping: Mapping } {
  if (typeof type === 'string') return { schema: SIMPLE[type], mapping: {} };
  if (type[0] === 'object') return translateObject(type[1], type[2] ?? [], path, names);
  if (type[0] === 'tuple') return translateTuple(type[1], path, names);
  const { schema, mapping } = translate(type[1], path, names);
  return {
    schema: type[0] === 'map' ? { ...OBJECT, additionalProperties: schema } : { type: 'array', items: schema },
    mapping: isEmpty(mapping) ? {} : { each: mapping },
  };
}

function translateObject(
  attributes: Record<string, Type>,
  optional: string[],
  path: string,
  names: FieldNames,
): ReturnType<typeof translate> {
  const nameOf = names.inOneObject();
  const members = Object.entries(attributes).map(([name, type]) => {
    const field = nameOf(`${path}.${name}`, name);
    const { schema, mapping } = translate(type, `${path}.${name}`, names);
    return { field, schema, isRequired: !optional.includes(name), mapping: withName(name, field, mapping) };
  });
  const mapped = members.filter(({ mapping }) => !isEmpty(mapping));
  return {
    schema: { ...OBJECT, ...propertiesOf(members) },
    mapping:
      mapped.length > 0 ? { fields: Object.fromEntries(mapped.map(({ field, mapping }) => [field, mapping])) } : {},
  };
}

/** The items of a list have one schema in Kubernetes, so a tuple of several types is an object. */
function translateTuple(types: Type[], path: string, names: FieldNames): ReturnType<typeof translate> {
  const [first = 'dynamic'] = types;
  if (types.every((type) => JSON.stringify(type) === JSON.stringify(first))) {
    const { schema, mapping } = translate(['list', first], path, names);
    return { schema: { ...schema, minItems: types.length, maxItems: types.length }, mapping };
  }
  const items = types.map((type, index) => ({
    field: `item${index}`,
    isRequired: true,
    ...translate(type, path, names),
  }));
  return { schema: { ...OBJECT, ...propertiesOf(items) }, mapping: { items: items.map(({ mapping }) => mapping) } };
}

export function withName(name: string, field: string, mapping: Mapping): Mapping {
  return name === field ? mapping : { name, ...mapping };
}

export function propertiesOf(members: { field: string; schema: Schema; isRequired?: boolean | undefined }[]): Schema {
  const required = members.filter(({ isRequired }) => isRequired).map(({ field }) => field);
  return {
    ...(required.length > 0 && { required }),
    properties: Object.fromEntries(members.map(({ field, schema }) => [field, schema])),
  };
}

/** Undoes a mapping, so that a default reads as a team would write it. */
export function asField(value: Json, { fields = {}, each, items }: Mapping): Json {
  if (Array.isArray(value) && items)
    return Object.fromEntries(value.map((item, index) => [`item${index}`, asField(item, items[index] ?? {})]));
  if (Array.isArray(value)) return value.map((item) => asField(item, each ?? {}));
  if (!isJsonObject(value)) return value;
  const members = Object.entries(value).map(([key, member]) => {
    const [field = key, inner = each ?? {}] =
      Object.entries(fields).find(([field, { name = field }]) => name === key) ?? [];
    return [field, asField(member, inner)];
  });
  return Object.fromEntries(members);
}

export function inHcl(type: Type): string {
  if (typeof type === 'string') return type === 'dynamic' ? 'any' : type;
  if (type[0] === 'tuple') return `tuple([${type[1].map(inHcl).join(', ')}])`;
  if (type[0] !== 'object') return `${type[0]}(${inHcl(type[1])})`;
  const [, attributes, optional = []] = type;
  const members = Object.entries(attributes).map(
    ([name, each]) => `${name} = ${optional.includes(name) ? `optional(${inHcl(each)})` : inHcl(each)}`,
  );
  return `object({${members.join(', ')}})`;
}

function isEmpty(mapping: Mapping): boolean {
  return Object.keys(mapping).length === 0;
}

/** Why a value that is written as the module takes it is not of that type. Stricter than tofu, which would turn 1.10 into "1.1". */
export function mismatchOf(type: Type, value: Json | undefined, path: string): string | undefined {
  if (value === undefined) return `${path} is missing`;
  if (typeof value === 'number' && !Number.isFinite(value)) return `${path} must be a finite number`;
  if (value === null || type === 'dynamic') return undefined;
  const unless = (fits: boolean, what: string): string | undefined => (fits ? undefined : `${path} must be ${what}`);
  const firstOf = (members: [key: string | number, Type, Json | undefined][]): string | undefined =>
    members.map(([key, each, member]) => mismatchOf(each, member, `${path}.${key}`)).find(Boolean);
  if (type === 'string') return unless(typeof value === 'string', 'a string; put it in quotes');
  if (type === 'bool') return unless(typeof value === 'boolean', 'true or false');
  if (type === 'number')
    return unless(
      typeof value === 'number' ||
        isLosslessNumber(value) ||
        (typeof value === 'string' && /^-?\d+(\.\d+)?$/.test(value)),
      'a number',
    );
  if (type[0] === 'tuple') {
    if (!Array.isArray(value) || value.length !== type[1].length) return unless(false, `a list of ${type[1].length}`);
    return firstOf(type[1].map((each, index) => [index, each, value[index]]));
  }
  if (type[0] === 'object') {
    if (!isJsonObject(value)) return unless(false, 'an object');
    const [, attributes, optional = []] = type;
    const unknown = Object.keys(value).find((name) => !Object.hasOwn(attributes, name));
    const given = Object.entries(attributes).filter(([name]) => Object.hasOwn(value, name) || !optional.includes(name));
    return unknown
      ? `${path} has no attribute ${unknown}`
      : firstOf(given.map(([name, each]) => [name, each, value[name]]));
  }
  const [collection, each] = type;
  if (collection === 'map' ? !isJsonObject(value) : !Array.isArray(value))
    return unless(false, collection === 'map' ? 'a map' : 'a list');
  return firstOf(Object.entries(value).map(([key, member]) => [key, each, member]));
}
