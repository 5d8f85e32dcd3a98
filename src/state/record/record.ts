import { gunzipSync, gzipSync } from 'node:zlib';
import type * as z from 'zod';
import { messageOf } from '../../common/errors.ts';
import { isJsonObject } from '../../common/json.ts';
import { keyOf, type ObjectName } from '../../kube/objects.ts';
import * as schema from './schema.ts';

/** Releases overlap and are rolled back, so a record keeps this version unless an earlier release would misread it. */
const RECORD_VERSION = 1;
/** An earlier release would go on applying and destroying a state that has moved to another Workspace. */
const MOVED_RECORD_VERSION = 2;
/** An earlier release would take a run for over once its controller is gone, though it goes on in its runner Pod. */
const POD_RUN_RECORD_VERSION = 3;

const MAY_WAKE_MS = 24 * 3600_000;

type Immutable<T> = T extends object ? { readonly [Key in keyof T]: Immutable<T[Key]> } : T;

/** Only a transition gets one of these. */
export type Draft = z.infer<typeof schema.record>;
export type WorkspaceRecord = Immutable<Draft>;

export type Blob = z.infer<typeof schema.blob>;
export type Reserve = Pick<Blob, 'id' | 'parts'>;
export type StateVersion = Immutable<z.infer<typeof schema.stateVersion>>;
export type NewVersion = Omit<StateVersion, 'kind'>;
export type Binding = Immutable<z.infer<typeof schema.binding>>;
export type Creation = z.infer<typeof schema.creation>;
export type Unrecorded = z.infer<typeof schema.unrecorded>;
export type Run = Immutable<z.infer<typeof schema.run>>;
export type Goal = z.infer<typeof schema.goal>;
export type PodRun = Immutable<z.infer<typeof schema.podRun>>;
export type RunFailure = Immutable<z.infer<typeof schema.failure>>;
export type LockEvidence = NonNullable<WorkspaceRecord['lockEvidence']>;

export function emptyRecord({ namespace, name }: ObjectName): Draft {
  return { version: RECORD_VERSION, workspace: { namespace, name }, states: [], unrecorded: [], acknowledgements: 0 };
}

/** A copy that may be changed. */
export function draftOf(record: WorkspaceRecord): Draft {
  return structuredClone(record) as Draft;
}

export function encodeRecord(record: WorkspaceRecord): Buffer {
  const problem = problemWith(record);
  if (problem) throw new Error(`cannot store a record that could not be read again (${problem})`);
  return gzipSync(JSON.stringify(renameKeys({ ...record, version: formatVersionOf(record) }, 'toStored')));
}

/** Fields that a later release has added stay as they are. */
export function decodeRecord(content: Buffer): WorkspaceRecord {
  const damaged = (why: string, cause?: unknown): Error =>
    new Error(`it is damaged (${why}); restore it from a backup`, { cause });
  let parsed: unknown;
  try {
    parsed = renameKeys(JSON.parse(gunzipSync(content).toString()), 'fromStored');
  } catch (cause) {
    throw damaged(messageOf(cause).slice(0, 24), cause);
  }
  const version = isJsonObject(parsed) ? parsed.version : undefined;
  const known = formatVersionOf((parsed ?? {}) as Partial<WorkspaceRecord>);
  if (typeof version === 'number' && version !== known)
    throw new Error(`it has format version ${version}, and this release reads ${known}; upgrade the provider`);
  const problem = problemWith(parsed);
  if (problem) throw damaged(problem);
  return parsed as WorkspaceRecord;
}

function formatVersionOf({ moved, run }: Partial<WorkspaceRecord>): number {
  if (run?.inPod && !run.ended) return POD_RUN_RECORD_VERSION;
  return moved ? MOVED_RECORD_VERSION : RECORD_VERSION;
}

function renameKeys(record: unknown, direction: 'toStored' | 'fromStored'): unknown {
  const rename = (object: object, storedKeys: Record<string, string>): object => {
    const names = new Map(
      Object.entries(storedKeys).map(([name, key]) => (direction === 'toStored' ? [name, key] : [key, name])),
    );
    return Object.fromEntries(Object.entries(object).map(([key, value]) => [names.get(key) ?? key, value]));
  };
  if (!isJsonObject(record)) return record;
  const binding = isJsonObject(record.binding) && { binding: rename(record.binding, schema.STORED_KEYS.binding) };
  return { ...rename(record, schema.STORED_KEYS.record), ...binding };
}

function problemWith(record: unknown): string | undefined {
  const issue = schema.record.safeParse(record).error?.issues[0];
  const storedKeys: Record<PropertyKey, string> = { ...schema.STORED_KEYS.record, ...schema.STORED_KEYS.binding };
  return issue && `${issue.path.map((key) => storedKeys[key] ?? key).join('.') || 'the record'}: ${issue.message}`;
}

/** Where a person looks for the run. */
export function placeOf({ inPod, process }: Run): string {
  return inPod ? `runner Pod ${keyOf(inPod.pod)}` : process.host;
}

export function blobsOf(record: WorkspaceRecord): Reserve[] {
  const { states, inputs, formerInputs = [], sensitiveOutputs, exactOutputs, run } = record;
  const others = [inputs, ...formerInputs, sensitiveOutputs, exactOutputs, run?.reserve];
  return [...states.map(({ blob }) => blob), ...others.filter((blob) => blob !== undefined)];
}

/** Whether the record knows of a state with something in it, or of a run that may have made one. */
export function hasState({ binding, states, run }: WorkspaceRecord): boolean {
  const isUnseen = ({ kind, lineage, serial }: StateVersion): boolean =>
    kind === 'errored' || (kind === 'current' && (lineage !== binding?.lineage || serial !== binding.last?.serial));
  return Boolean(binding?.applied || run) || states.some(isUnseen);
}

/** An earlier release leaves the failure in the record when its own apply succeeds, but it notes the inputs. */
export function failureOf({ failure, appliedInputsHash }: WorkspaceRecord): RunFailure | undefined {
  return appliedInputsHash === undefined ? failure : undefined;
}

/** At any other time, it is a person who has taken a resource out of the state. */
export function mayLostRunWake({ runLostAt }: WorkspaceRecord): boolean {
  return runLostAt !== undefined && Date.now() - Date.parse(runLostAt) < MAY_WAKE_MS;
}

/** Whether the record has nothing that is worth keeping once its Workspace is gone. */
export function isDisposable(record: WorkspaceRecord): boolean {
  return blobsOf(record).length === 0 && !hasState(record) && !hasUnrecordedIds(record);
}

/** Whether it has the ID of something that exists and is in no state, or a journal that may have one. */
export function hasUnrecordedIds({ unrecorded, run }: WorkspaceRecord): boolean {
  return [...unrecorded, ...Object.values(run?.journal ?? {})].some(({ id }) => id !== undefined);
}
