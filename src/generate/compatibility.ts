import { DEFAULT_PREFIX, SECRET_PREFIX } from './api.ts';
import type { Definition } from './definition.ts';
import type { Schema } from './types.ts';

export interface Change {
  /** Objects that were valid may not be any more, or whoever reads them may miss a field. */
  isBreaking: boolean;
  text: string;
}

const breaking = (text: string): Change[] => [{ isBreaking: true, text }];
const keeping = (text: string): Change[] => [{ isBreaking: false, text }];

/** Those that break the API come first. */
export function changesBetween(before: Definition, after: Definition): Change[] {
  const [old, now] = [before, after].map(({ spec: { group, names, versions } }) => ({
    name: `${names.kind} (${names.plural}) of ${group}/${versions[0]?.name}`,
    fields: versions[0]?.schema.openAPIV3Schema.properties ?? {},
  }));
  const changes = [
    ...(old?.name === now?.name ? [] : breaking(`the kind was ${old?.name}, and is ${now?.name}`)),
    ...['spec', 'status'].flatMap((part) => changesOf(old?.fields[part] ?? {}, now?.fields[part] ?? {}, part)),
  ];
  return changes.sort((a, b) => Number(b.isBreaking) - Number(a.isBreaking));
}

function changesOf(before: Schema, after: Schema, path: string): Change[] {
  if (typeOf(before) !== typeOf(after)) return breaking(`${path} was ${typeOf(before)}, and is ${typeOf(after)}`);
  const [old, now] = [before, after].map(({ items, additionalProperties }) => items ?? additionalProperties);
  return [
    ...(defaultOf(before) === defaultOf(after)
      ? []
      : keeping(`the default of ${path} was ${defaultOf(before)}, and is ${defaultOf(after)}`)),
    ...(old && now ? changesOf(old, now, `${path}[*]`) : changesOfFields(before, after, path)),
  ];
}

function changesOfFields(before: Schema, after: Schema, path: string): Change[] {
  const [old, now] = [
    new Map(Object.entries(before.properties ?? {})),
    new Map(Object.entries(after.properties ?? {})),
  ];
  return [...new Set([...old.keys(), ...now.keys()])].flatMap((name) => {
    const [was, is, field] = [old.get(name), now.get(name), `${path}.${name}`];
    if (!is) return breaking(`${field} is removed`);
    const isNewlyRequired = after.required?.includes(name) && !before.required?.includes(name);
    if (!was) return isNewlyRequired ? breaking(`${field} is new, and required`) : keeping(`${field} is new`);
    return [...(isNewlyRequired ? breaking(`${field} is now required`) : []), ...changesOf(was, is, field)];
  });
}

function typeOf(schema: Schema): string {
  const { type, additionalProperties, maxItems } = schema;
  const secret = lastLineAfter(SECRET_PREFIX, schema);
  if (secret) return `a Secret with a ${secret}`;
  if (type === 'array') return maxItems === undefined ? 'a list' : `a list of ${maxItems}`;
  if (type === 'object') return additionalProperties ? 'a map' : 'an object';
  return type ? `a ${type}` : 'of any type';
}

/** An object that leaves the field out gets another plan when this changes. */
function defaultOf(schema: Schema): string {
  return lastLineAfter(DEFAULT_PREFIX, schema) ?? 'null';
}

function lastLineAfter(prefix: string, { description = '' }: Schema): string | undefined {
  const last = description.split('\n').at(-1) ?? '';
  return last.startsWith(prefix) ? last.slice(prefix.length) : undefined;
}
