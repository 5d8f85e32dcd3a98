import type * as z from 'zod';
import { isJsonObject } from './json.ts';

/** What is wrong with what a person has written, fields that the schema does not have included. */
export function problemsWith(schema: z.ZodType, given: unknown, ...place: string[]): string[] {
  const { data, error } = schema.safeParse(given);
  if (error) return error.issues.map(({ path, message }) => `${[...place, ...path].join('.')}: ${message}`);
  return droppedFields(given, data, place).map((field) => `there is no field ${field}`);
}

function droppedFields(given: unknown, kept: unknown, path: string[]): string[] {
  if (!Array.isArray(given) && !isJsonObject(given)) return [];
  const members = new Map(Object.entries(kept as object));
  return Object.entries(given).flatMap(([key, value]) =>
    members.has(key) ? droppedFields(value, members.get(key), [...path, key]) : [...path, key].join('.'),
  );
}
