import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import type { Workspace } from '../../src/api/model.ts';
import { unlessAborted } from '../../src/common/interruption.ts';
import type { Plan } from '../../src/runner/protocol/plan.ts';
import { planCheck } from '../../src/runner/session/fast-check.ts';
import { fastCheckFor, isOrdinaryDue, noteFastCheck } from '../../src/workspace/plan/fast-check.ts';
import { findingsOf } from '../support/findings.ts';

// A real relay cannot be made to miss a change, nor a day to pass, so here the plans are scripted.

const POLL_MS = 10 * 60_000;
const DAY_MS = 24 * 60 * 60_000;
const START = Date.parse('2030-01-01T00:00:00Z');
type Result = 'clean' | 'changes' | 'error';

beforeEach(() => void vi.useFakeTimers({ now: START, toFake: ['Date'] }));
afterEach(() => void vi.useRealTimers());

function quietWorkspace(uid = 'uid'): Workspace {
  const conditions = ['Synced', 'UpToDate'].map((type) => ({ type, status: 'True', observedGeneration: 1 }));
  return {
    metadata: { uid, generation: 1 },
    spec: { forProvider: {}, managementPolicies: ['*'] },
    status: { conditions },
  } as Workspace;
}

function setUp() {
  const results: Record<'relayed' | 'ordinary', Result> = { relayed: 'clean', ordinary: 'clean' };
  let made: string[] = [];
  const plan = async (kind: keyof typeof results): Promise<Plan> => {
    made.push(kind);
    if (results[kind] === 'error') throw new Error(`the ${kind} plan failed`);
    const hasChanges = results[kind] === 'changes';
    const changes = hasChanges ? [{ address: 'a.b', action: 'update' }] : [];
    return {
      purpose: 'plan',
      hasChanges,
      changes,
      drift: [],
      changedOutputs: [],
      replacements: [],
      warnings: [],
      savedAs: kind,
    };
  };
  const record: Record<string, unknown> = { appliedInputsHash: 'inputs' };
  const managed = {
    workspace: quietWorkspace(),
    permissions: {},
    record: { value: record, update: async (change: (value: object) => void) => change(record) },
  };
  const pace = { pollMs: POLL_MS, timeoutMs: 600_000, cache: {} };
  const runner = {
    workdir: {},
    tofu: {},
    initHashes: {},
    time: (_: string, work: () => unknown) => work(),
    relay: { select: async () => [{}], run: () => plan('relayed') },
    onRelayFailure: () => {},
    signal: new AbortController().signal,
  };
  const findings = [];
  /** The plans that the next check makes, and the one that it returns. */
  const check = async (): Promise<string> => {
    made = [];
    const fast = fastCheckFor(managed, { appliedInputsHash: 'inputs' }, pace, Date.now());
    const result = await planCheck(runner, { fast }, () => plan('ordinary'), runner, runner.signal);
    findings.push(...(await findingsOf(noteFastCheck(managed, result, pace.cache, Date.now()))));
    vi.setSystemTime(Date.now() + POLL_MS);
    return `${made.join(', ')} -> ${result.check.savedAs}`;
  };
  const checks = async (count: number, before = (): void => {}): Promise<string[]> => {
    const all: string[] = [];
    while (all.length < count) {
      before();
      all.push(await check());
    }
    return all;
  };
  return { managed, pace, runner, findings, record, results, check, checks };
}

const FAST = 'relayed -> relayed';
const ORDINARY = 'ordinary -> ordinary';
const FALLBACK = 'relayed, ordinary -> ordinary';

test.each([
  ['clean', FAST],
  ['changes', FALLBACK],
  ['error', FALLBACK],
] as const)('a relayed plan that ends in "%s" leads to: %s', async (result, expected) => {
  const { results, check } = setUp();
  results.relayed = result;
  expect(await check()).toBe(expected);
});

test.each<[string, (rig: ReturnType<typeof setUp>) => unknown]>([
  ['with the flag off', ({ runner }) => Object.assign(runner, { relay: undefined })],
  ['after an input changed', ({ record }) => Object.assign(record, { appliedInputsHash: 'other' })],
  ['after the spec changed', ({ managed }) => Object.assign(managed.workspace.metadata, { generation: 2 })],
  ['after an apply', ({ pace }) => Object.assign(pace.cache, { unsettled: {} })],
  [
    'after an apply and a restart',
    ({ managed: { workspace } }) =>
      Object.assign(workspace.status ?? {}, { atProvider: { lastApply: { finishedAt: new Date().toISOString() } } }),
  ],
  [
    'for an observer that has not found these inputs clean',
    ({ managed }) => Object.assign(managed.permissions, { observeOnly: true }),
  ],
  [
    'while drifted',
    ({ managed }) => Object.assign(managed.workspace.status?.conditions?.[1] ?? {}, { status: 'False' }),
  ],
  ['with a remote backend', ({ runner }) => Object.assign(runner.workdir, { initialized: { backend: 'cloud' } })],
  [
    'when asked to reconcile',
    ({ managed }) =>
      Object.assign(managed.workspace.metadata, { annotations: { 'crossplane.io/reconcile-requested-at': 'now' } }),
  ],
])('the check is an ordinary plan %s', async (_, arrange) => {
  const rig = setUp();
  arrange(rig);
  expect(await rig.check()).toBe(ORDINARY);
});

test('an aborted reconcile makes no ordinary plan', async () => {
  const { runner, results, check } = setUp();
  results.relayed = 'error';
  runner.signal = AbortSignal.abort(new Error('enough'));
  await expect(check()).rejects.toThrow('enough');
});

test('a relayed plan that hangs is ended, and the ordinary plan decides', async () => {
  const { pace, runner, check } = setUp();
  pace.timeoutMs = 30;
  runner.relay.run = (_subject, _packages, signal) => unlessAborted(new Promise(() => {}), signal);
  expect(await check()).toBe(ORDINARY);
});

test('a relay that keeps failing is tried less and less often', async () => {
  const { results, checks } = setUp();
  results.relayed = 'error';
  const tried = (await checks(8)).map((check) => (check === FALLBACK ? 1 : 0));
  expect(tried).toEqual([1, 1, 0, 1, 0, 0, 0, 1]);
});

test('but at least once in 129 checks', async () => {
  const { pace, results, check } = setUp();
  results.relayed = 'error';
  pace.cache.falseAlarms = { count: 20, checksToSkip: 0 };
  expect([await check(), pace.cache.falseAlarms.checksToSkip]).toEqual([FALLBACK, 128]);
});

test('one check a day is an ordinary plan, and a few if every check follows a restart', async () => {
  const { pace, checks } = setUp();
  const ordinaryIn = (day: string[]): number => day.filter((check) => check === ORDINARY).length;
  expect(ordinaryIn(await checks(DAY_MS / POLL_MS))).toBe(1);
  expect(ordinaryIn(await checks(DAY_MS / POLL_MS, () => Object.assign(pace, { cache: {} })))).toBe(3);
});

test('the ordinary checks of a fleet are spread over the day', () => {
  const fleet = Array.from({ length: 480 }, (_, index) => quietWorkspace(`uid-${index}`));
  for (let since = START; since < START + DAY_MS; since += DAY_MS / 24) {
    expect(fleet.filter((each) => isOrdinaryDue(each, since, since + DAY_MS / 24)).length).toBeLessThan(40);
  }
});

test('a change that only the daily plan finds turns the relay off for good, with one event', async () => {
  const { pace, findings, results, checks } = setUp();
  results.ordinary = 'changes';
  const day = await checks(DAY_MS / POLL_MS + 1);
  expect([...new Set(day)]).toEqual([FAST, 'ordinary, relayed -> ordinary', ORDINARY]);
  expect(findings).toMatchObject([{ reason: 'FastDriftChecksDisabled', message: expect.stringContaining('a.b') }]);
  expect(await checks(1, () => Object.assign(pace, { cache: {} }))).toEqual([ORDINARY]);
});

test.each(['changes', 'error'] as const)('the relay stays on if it answers the daily plan with %s', async (relayed) => {
  const { findings, record, results, checks } = setUp();
  Object.assign(results, { ordinary: 'changes', relayed });
  expect(await checks(DAY_MS / POLL_MS)).toContain('ordinary, relayed -> ordinary');
  expect([findings, record.relayOffFor]).toEqual([[], undefined]);
});
