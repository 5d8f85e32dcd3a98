import { isJsonObject, type Json, leavesOf } from '../json.ts';
import { MASK } from './redactor.ts';

// Beside a value, tofu's JSON has one of the same shape that is `true` wherever the value is sensitive, or unknown.

type Marks = Json | undefined;

export function marksAt(marks: Marks, key: string | number): Marks {
  if (Array.isArray(marks)) return marks[Number(key)];
  return isJsonObject(marks) && Object.hasOwn(marks, key) ? marks[key] : undefined;
}

/** The strings and numbers in the marked parts. */
export function markedLeaves(value: Json | undefined, marks: Marks): string[] {
  if (marks === true) return leavesOf(value ?? null);
  if (!marks || !(Array.isArray(value) || isJsonObject(value))) return [];
  return Object.entries(value).flatMap(([key, item]) => markedLeaves(item, marksAt(marks, key)));
}

export function maskMarked(value: Json, marks: Marks): Json {
  if (marks === true) return value === null ? null : MASK;
  if (!marks) return value;
  if (Array.isArray(value)) return value.map((item, index) => maskMarked(item, marksAt(marks, index)));
  if (!isJsonObject(value)) return value;
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, maskMarked(item, marksAt(marks, key))]));
}
