import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import type { Workspace } from '../../src/api/model.ts';
import { missedBy } from '../../src/runner/protocol/plan.ts';
import { isOrdinaryDue, planWithRelay } from '../../src/workspace/plan/relay-use.ts';
import { findingsOf } from '../support/findings.ts';

// A day cannot be made to pass, so here the runner's answers are scripted.

const POLL_MS = 10 * 60_000;
const DAY_MS = 24 * 60 * 60_000;
const PLANS_A_DAY = DAY_MS / POLL_MS;
const START = Date.parse('2030-01-01T00:00:00Z');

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
  /** What the runner says in each mode. */
  const answers = { trust: 'worked', audit: undefined, plain: undefined };
  const record = {};
  const managed = { workspace: quietWorkspace(), record: { value: record, update: async (change) => change(record) } };
  const module = { appliedInputsHash: 'inputs' };
  const pace = { pollMs: POLL_MS, timeoutMs: 600_000, cache: {} };
  const [findings, requests] = [[], []];
  async function* plan(relay) {
    requests.push(relay);
    const relayed = answers[relay?.mode ?? 'plain'];
    if (relayed === 'error') throw new Error('the plan failed');
    yield* [];
    return { relayed };
  }
  /** The modes of the next plans. */
  const plans = async (count: number, before = (): unknown => undefined): Promise<string[]> => {
    for (let done = 0; done < count; done++) {
      before();
      findings.push(...(await findingsOf(planWithRelay(managed, module, pace, plan)).catch(() => [])));
      vi.setSystemTime(Date.now() + POLL_MS);
    }
    return requests.slice(-count).map((relay) => relay?.mode ?? 'plain');
  };
  return { managed, module, pace, findings, requests, answers, plans };
}

test.each([
  ['a drift check has a third of the time', {}, 200_000],
  ['a plan of a new spec has all the time', { generation: 2 }, undefined],
  ['so has a requested one', { annotations: { 'crossplane.io/reconcile-requested-at': 'now' } }, undefined],
  ['and that of a destroy', { deletionTimestamp: 'now' }, undefined],
])('through the relay, %s', async (_, metadata, timeoutMs) => {
  const { managed, requests, plans } = setUp();
  Object.assign(managed.workspace.metadata, metadata);
  await plans(1);
  expect(requests).toEqual([{ mode: 'trust', timeoutMs }]);
});

test('a failed plan is tried again with plain tofu alone, until it succeeds or the inputs change', async () => {
  const { module, answers, plans } = setUp();
  Object.assign(answers, { trust: 'error', plain: 'error' });
  expect(await plans(3)).toEqual(['trust', 'plain', 'plain']);
  module.appliedInputsHash = 'corrected';
  answers.plain = undefined;
  expect(await plans(3)).toEqual(['trust', 'plain', 'trust']);
});

test('a relay that keeps failing is tried less and less often, until it works', async () => {
  const { answers, plans } = setUp();
  answers.trust = 'failed';
  expect((await plans(7)).map((mode) => Number(mode === 'trust'))).toEqual([1, 1, 0, 1, 0, 0, 0]);
  answers.trust = 'worked';
  expect(await plans(2)).toEqual(['trust', 'trust']);
});

test('so is one whose plans leave no time for plain tofu', async () => {
  const { answers, plans } = setUp();
  answers.trust = 'error';
  expect((await plans(10)).map((mode) => Number(mode === 'trust'))).toEqual([1, 0, 1, 0, 0, 1, 0, 0, 0, 0]);
});

test('but at least once in 129 plans', async () => {
  const { pace, answers, plans } = setUp();
  answers.trust = 'failed';
  pace.cache.relayFailures = { count: 20, plansToSkip: 0 };
  expect([await plans(1), pace.cache.relayFailures.plansToSkip]).toEqual([['trust'], 128]);
});

test('one plan a day is an audit, a few if every plan follows a restart, and none of a new Workspace', async () => {
  const { managed, pace, plans } = setUp();
  const auditsIn = (day: string[]): number => day.filter((mode) => mode === 'audit').length;
  const restart = () => Object.assign(pace, { cache: {} });
  const create = () =>
    restart() && Object.assign(managed.workspace.metadata, { creationTimestamp: new Date().toJSON() });
  expect(auditsIn(await plans(PLANS_A_DAY))).toBe(1);
  expect(auditsIn(await plans(PLANS_A_DAY, restart))).toBe(3);
  expect(auditsIn(await plans(PLANS_A_DAY, create))).toBe(0);
});

test('the audits of a fleet are spread over the day', () => {
  const fleet = Array.from({ length: 480 }, (_, index) => quietWorkspace(`uid-${index}`));
  for (let since = START; since < START + DAY_MS; since += DAY_MS / 24) {
    expect(fleet.filter((each) => isOrdinaryDue(each, since, since + DAY_MS / 24)).length).toBeLessThan(40);
  }
});

test('a change that only the audit finds turns the relay off for good, with one event', async () => {
  const { pace, findings, answers, plans } = setUp();
  answers.audit = { missed: ['a.b'] };
  expect([...new Set(await plans(PLANS_A_DAY + 1))]).toEqual(['trust', 'audit', 'plain']);
  expect(findings).toMatchObject([{ reason: 'FastDriftChecksDisabled', message: expect.stringContaining('a.b') }]);
  expect(await plans(1, () => Object.assign(pace, { cache: {} }))).toEqual(['plain']);
});

test.each([
  ['the same changes', ['update a', 'output o'], undefined],
  ['more, as the world may have changed since', ['update a', 'create b', 'output o'], undefined],
  ['another action', ['replace a', 'output o'], ['a']],
  ['fewer', ['update a'], ['output.o']],
  ['none', [], ['a', 'output.o']],
])('an audit in which the relay finds %s', (_, lines, missed) => {
  const planOf = (all: string[]) => {
    const changes = all.map((line) => line.split(' ')).map(([action, address]) => ({ action, address }));
    return {
      hasChanges: all.length > 0,
      changes: changes.filter(({ action }) => action !== 'output'),
      changedOutputs: changes.filter(({ action }) => action === 'output').map(({ address }) => address),
    };
  };
  expect(missedBy(planOf(lines), planOf(['update a', 'output o']))).toEqual(missed);
});
