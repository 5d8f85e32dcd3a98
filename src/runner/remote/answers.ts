import * as z from 'zod';
import { INTERRUPTION_KINDS } from '../../common/interruption.ts';
import { isJsonObject } from '../../common/json.ts';
import { EFFECTS } from '../../policy/engine/rules.ts';
import type { RunnerEvent } from '../protocol/events.ts';
import { MAX_PLAN_JSON_LENGTH } from '../protocol/plan.ts';
import type { Problem } from '../protocol/problem.ts';
import type { Output } from '../protocol/state.ts';

// The shape of all that a runner may say. A module can take its runner over, so nothing else gets past the client.
// What goes into a record, a status or an event unshortened has a length here. The frame's limit bounds the rest.

const text = z.string();
const name = z.string().max(1024);
const checksum = z.string().regex(/^[0-9a-f]{64}$/);
const amount = z.number().nonnegative();
const flag = z.boolean();

/** Zod's own lists and maps describe every wrong item, of which there may be millions. */
function listOf<T>(item: z.ZodType<T>, most = Number.POSITIVE_INFINITY): z.ZodType<T[]> {
  return z.custom<T[]>(
    (value) => Array.isArray(value) && value.length <= most && value.every((each) => item.safeParse(each).success),
  );
}

function mapOf<T>(item: z.ZodType<T>): z.ZodType<Record<string, T>> {
  return z.custom<Record<string, T>>(
    (value) => isJsonObject(value) && Object.values(value).every((each) => item.safeParse(each).success),
  );
}

/** JSON has no undefined, so such a field is left out. */
function maybe<T>(schema: z.ZodType<T>) {
  return schema.optional().transform((value): T | undefined => value);
}

const interruptionKind = z.enum(INTERRUPTION_KINDS);
/** Up to the year 2286. */
const epochMs = amount.max(1e13);

const lock = z.object({ id: name, who: name, operation: name, createdAt: maybe(epochMs), isOwnAttempt: flag });

const violations = listOf(
  z.object({ policy: name, rule: name, effect: z.enum(EFFECTS), address: maybe(text), message: text }),
);

export const problem: z.ZodType<Problem> = z.object({
  message: text,
  interruption: maybe(interruptionKind),
  tofu: maybe(z.object({ lock: maybe(lock), refused: maybe(z.enum(['stalePlan', 'pushedState'])) })),
  violations: maybe(violations),
});

export const event: z.ZodType<RunnerEvent> = z.discriminatedUnion('type', [
  z.object({ type: z.literal('log'), operation: name, text }),
  z.object({ type: z.literal('secret'), value: text }),
  z.object({
    type: z.literal('timing'),
    phase: z.enum(['fetch', 'init', 'plan', 'relayed-plan']),
    seconds: amount.max(1e7),
    isSuccess: flag,
  }),
  z.object({ type: z.literal('fetched'), revision: maybe(name), remoteSource: maybe(text.max(8192)) }),
  z.object({ type: z.literal('begun'), at: z.iso.datetime().max(32) }),
  z.object({
    type: z.literal('resource'),
    address: text,
    action: name,
    step: z.enum(['started', 'complete', 'errored']),
    id: maybe(text),
  }),
  z.object({ type: z.literal('stateChanged') }),
  z.object({
    type: z.literal('mustStop'),
    reason: z.object({ kind: z.enum(['limit', 'memory']), message: name, graceMs: amount.max(60_000) }),
  }),
  z.object({ type: z.literal('gaps') }),
]);

const state = z.object({
  lineage: name,
  serial: amount,
  resources: listOf(text),
  // One that is over the limit on outputs may lack any field, and is refused where it would be used.
  outputs: mapOf(z.custom<Output>(isJsonObject)),
  ids: mapOf(text),
});

const change = z.object({ address: text, action: name, importing: flag.optional(), moving: flag.optional() });

const plan = z.object({
  purpose: z.enum(['plan', 'apply', 'destroy']),
  hasChanges: flag,
  changes: listOf(change),
  drift: listOf(change),
  changedOutputs: listOf(text),
  warnings: listOf(text),
  mayFailChecks: flag,
  replacements: listOf(text),
  importing: maybe(z.object({ address: text, id: text })),
  savedAs: maybe(name),
  digests: listOf(name).optional(),
  isUnknown: flag.optional(),
  isRelayed: flag.optional(),
});

const relayed = maybe(z.union([z.enum(['worked', 'failed']), z.object({ missed: listOf(text) })]));

const owner = z.object({ namespace: name.optional(), name });
const nothing = z.undefined();

const detachedRun = z.object({
  runId: name,
  command: z.discriminatedUnion('type', [
    z.object({ type: z.literal('apply'), plan }),
    z.object({ type: z.literal('forget'), addresses: listOf(text) }),
  ]),
  before: state,
  secrets: z.object({ values: listOf(text), contents: listOf(text) }),
  isAcknowledged: flag,
});

const moduleInfo = z.object({
  revision: maybe(name),
  tofuVersion: name,
  versionWarnings: listOf(text, 10),
  outsideLinks: listOf(text),
  backend: maybe(name),
  stateFile: maybe(text.max(4096)),
  configurationHash: name,
  isEncrypted: flag,
  lockSignatures: listOf(name, 10),
});

/** The result of each call, by its name. */
export const RESULTS = {
  status: z.object({
    capacity: z.int().min(1).max(4),
    isClosing: flag,
    hasUnfinishedWork: flag,
    unattended: listOf(z.object({ uid: name, owner, ticket: name }), 100),
  }),
  retire: flag,
  listDirectories: listOf(name, 20_000),
  removeDirectory: nothing,
  pruneCaches: nothing,
  open: maybe(z.object({ detached: maybe(detachedRun) })),

  localStateNote: maybe(
    z.object({
      tofuWorkspace: name,
      base: maybe(checksum),
      baseSerial: maybe(amount),
      offered: maybe(listOf(checksum, 100)),
      stored: maybe(checksum),
    }),
  ),
  noteLocalState: nothing,
  localStateChecksum: maybe(checksum),
  inspectStateFile: maybe(
    z.object({ lineage: name, serial: amount, sha256: checksum, tofuWorkspace: name, run: maybe(name) }),
  ),
  readStateFile: nothing,
  replaceLocalState: nothing,
  removeStateFile: nothing,

  readCredential: text.max(2 << 20),
  waitForRoom: nothing,
  prepare: moduleInfo,
  preparePreview: moduleInfo.extend({ directoryWords: listOf(name, 10) }),
  followBackend: flag,
  installForState: nothing,
  newLockFile: maybe(z.object({ text: text.max(512 * 1024), platform: name })),
  readState: state,
  pushState: nothing,
  unlock: nothing,
  deleteWorkspace: nothing,
  plan: z.object({
    check: plan,
    forApply: maybe(plan),
    state,
    failedChecks: listOf(z.object({ address: text, message: text })),
    relayed,
  }),
  planDestroy: z.object({ plan, isTargeted: flag, relayed }),
  showPlan: text,
  showPlanJson: maybe(z.object({ json: text.max(MAX_PLAN_JSON_LENGTH), secrets: listOf(text) })),
  findReverted: listOf(text),
  keepPlan: nothing,
  findKeptPlan: maybe(plan),
  checkRules: violations,

  start: nothing,
  attach: z.object({ problem: problem.optional(), state: maybe(state) }),
  extendClaim: nothing,
  acknowledge: nothing,
};

export type Method = keyof typeof RESULTS;
export type ResultOf<Name extends Method> = z.output<(typeof RESULTS)[Name]>;
