import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import type { Workspace } from '../../src/api/model.ts';
import { unlessAborted } from '../../src/interruption.ts';
import type { Plan } from '../../src/tofu/plan.ts';
import { checkOf, isOrdinaryDue } from '../../src/workspace/observe/fast-check.ts';
import type { Pass, Site } from '../../src/workspace/pass.ts';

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
      file: kind,
    };
  };
  const record: Record<string, unknown> = {};
  const pass = {
    timeoutMs: 600_000,
    workspace: quietWorkspace(),
    memory: { failures: 0 },
    workdir: {},
    permissions: {},
    record: { value: record, update: async (change: (value: object) => void) => change(record) },
    findings: { events: [] },
    signal: new AbortController().signal,
    log: { debug: () => {} },
    redactor: { mask: String },
    services: {
      settings: { pollMs: POLL_MS },
      metrics: { time: (_: string, work: () => unknown) => work() },
      relay: { select: async () => [{}], run: () => plan('relayed') },
    },
  } as unknown as Pass;
  const site = { tofu: {}, inputs: {}, desired: 'inputs' } as Site;
  record.applied = site.desired;
  /** The plans that the next check makes, and the one that it returns. */
  const check = async (replacing?: Parameters<typeof checkOf>[2]): Promise<string> => {
    made = [];
    const { file } = await checkOf(pass, site, replacing, () => plan('ordinary'));
    vi.setSystemTime(Date.now() + POLL_MS);
    return `${made.join(', ')} -> ${file}`;
  };
  const checks = async (count: number, before = (): void => {}): Promise<string[]> => {
    const all: string[] = [];
    while (all.length < count) {
      before();
      all.push(await check());
    }
    return all;
  };
  return { pass, record, results, check, checks };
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
  ['with the flag off', ({ pass }) => Object.assign(pass.services, { relay: undefined })],
  ['after an input changed', ({ record }) => Object.assign(record, { applied: 'other' })],
  ['after the spec changed', ({ pass }) => Object.assign(pass.workspace.metadata, { generation: 2 })],
  ['after an apply', ({ pass }) => Object.assign(pass.memory, { unsettled: {} })],
  [
    'after an apply and a restart',
    ({ pass: { workspace } }) =>
      Object.assign(workspace.status ?? {}, { atProvider: { lastApply: { finishedAt: new Date().toISOString() } } }),
  ],
  [
    'for an observer that has not found these inputs clean',
    ({ pass }) => Object.assign(pass.permissions, { observeOnly: true }),
  ],
  ['while drifted', ({ pass }) => Object.assign(pass.workspace.status?.conditions?.[1] ?? {}, { status: 'False' })],
  ['with a remote backend', ({ pass }) => Object.assign(pass.workdir, { initialized: { backend: 'cloud' } })],
  [
    'when asked to reconcile',
    ({ pass }) =>
      Object.assign(pass.workspace.metadata, { annotations: { 'crossplane.io/reconcile-requested-at': 'now' } }),
  ],
])('the check is an ordinary plan %s', async (_, arrange) => {
  const rig = setUp();
  arrange(rig);
  expect(await rig.check()).toBe(ORDINARY);
});

test('the check is an ordinary plan with a request to replace', async () => {
  expect(await setUp().check({ annotation: 'replace', token: '1', addresses: ['a.b'] })).toBe(ORDINARY);
});

test('an aborted pass makes no ordinary plan', async () => {
  const { pass, results, check } = setUp();
  results.relayed = 'error';
  pass.signal = AbortSignal.abort(new Error('enough'));
  await expect(check()).rejects.toThrow('enough');
});

test('a relayed plan that hangs is ended, and the ordinary plan decides', async () => {
  const { pass, check } = setUp();
  pass.timeoutMs = 30;
  pass.services.relay.run = (_subject, _packages, signal) => unlessAborted(new Promise(() => {}), signal);
  expect(await check()).toBe(ORDINARY);
});

test('a relay that keeps failing is tried less and less often', async () => {
  const { results, checks } = setUp();
  results.relayed = 'error';
  const tried = (await checks(8)).map((check) => (check === FALLBACK ? 1 : 0));
  expect(tried).toEqual([1, 1, 0, 1, 0, 0, 0, 1]);
});

test('but at least once in 129 checks', async () => {
  const { pass, results, check } = setUp();
  results.relayed = 'error';
  pass.memory.falseAlarms = { count: 20, checksToSkip: 0 };
  expect([await check(), pass.memory.falseAlarms.checksToSkip]).toEqual([FALLBACK, 128]);
});

test('one check a day is an ordinary plan, and a few if every check follows a restart', async () => {
  const { pass, checks } = setUp();
  const ordinaryIn = (day: string[]): number => day.filter((check) => check === ORDINARY).length;
  expect(ordinaryIn(await checks(DAY_MS / POLL_MS))).toBe(1);
  expect(ordinaryIn(await checks(DAY_MS / POLL_MS, () => Object.assign(pass, { memory: {} })))).toBe(3);
});

test('the ordinary checks of a fleet are spread over the day', () => {
  const fleet = Array.from({ length: 480 }, (_, index) => quietWorkspace(`uid-${index}`));
  for (let since = START; since < START + DAY_MS; since += DAY_MS / 24) {
    expect(fleet.filter((each) => isOrdinaryDue(each, since, since + DAY_MS / 24)).length).toBeLessThan(40);
  }
});

test('a change that only the daily plan finds turns the relay off for good, with one event', async () => {
  const { pass, results, checks } = setUp();
  results.ordinary = 'changes';
  const day = await checks(DAY_MS / POLL_MS + 1);
  expect([...new Set(day)]).toEqual([FAST, 'ordinary, relayed -> ordinary', ORDINARY]);
  expect(pass.findings.events).toMatchObject([
    { reason: 'FastDriftChecksDisabled', message: expect.stringContaining('a.b') },
  ]);
  expect(await checks(1, () => Object.assign(pass, { memory: {} }))).toEqual([ORDINARY]);
});

test.each(['changes', 'error'] as const)('the relay stays on if it answers the daily plan with %s', async (relayed) => {
  const { pass, record, results, checks } = setUp();
  Object.assign(results, { ordinary: 'changes', relayed });
  expect(await checks(DAY_MS / POLL_MS)).toContain('ordinary, relayed -> ordinary');
  expect([pass.findings.events, record.relayOffFor]).toEqual([[], undefined]);
});
