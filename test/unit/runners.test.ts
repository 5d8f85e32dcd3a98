import { PassThrough, Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { expect, test, vi } from 'vitest';
import { matchesWildcard } from '../../src/common/wildcard.ts';
import { LOYALTY_MS, limitFor, place } from '../../src/pods/placement.ts';
import { outlastsPod, templateFor } from '../../src/pods/template.ts';
import { viewOf } from '../../src/pods/view.ts';
import { Allowance, Budget } from '../../src/runner/remote/budget.ts';
import { readFrames, writeFrame } from '../../src/runner/remote/frames.ts';
import { HostedSession } from '../../src/runner/server/hosted-session.ts';
import { stateFileOf } from '../../src/runner/tofu/backend.ts';
import { requireRoomForVersion } from '../../src/state/record/versions.ts';
import { yieldsTo } from '../../src/workspace/guards/state-conflicts.ts';
import { Random } from '../soak/random.ts';

const waiter = (key, more = {}) => ({ key, urgency: 'change', waitedMs: 0, preferred: undefined, ...more });

test.for([
  ['no Pod', [waiter('a')], {}, {}, true],
  ['the first Pod fills first', [waiter('a'), waiter('b')], { p1: 4, p0: 1 }, { a: 'p0', b: 'p1' }, false],
  ['its own Pod', [waiter('a', { preferred: 'p1' })], { p0: 1, p1: 1 }, { a: 'p1' }, false],
  ['its own Pod is full', [waiter('a', { preferred: 'p1' })], { p0: 1, p1: 0 }, {}, false],
  ['and stays full', [waiter('a', { preferred: 'p1', waitedMs: LOYALTY_MS })], { p0: 1, p1: 0 }, { a: 'p0' }, false],
  ['its own Pod is gone', [waiter('a', { preferred: 'p1' })], { p0: 1 }, { a: 'p0' }, false],
  [
    'a change before a check',
    [waiter('a', { urgency: 'check', waitedMs: 5000 }), waiter('b')],
    { p0: 1 },
    { b: 'p0' },
    true,
  ],
  [
    'but not for ever',
    [waiter('a', { urgency: 'check', waitedMs: 61_000 }), waiter('b')],
    { p0: 1 },
    { a: 'p0' },
    true,
  ],
])('placement: %s', ([, waiters, room, assigned, needsPod]) => {
  expect(place(waiters, new Map(Object.entries(room)))).toEqual({
    assigned: new Map(Object.entries(assigned)),
    needsPod,
  });
});

const pod = (team, state, more = {}) => ({
  team,
  state,
  teamNamespace: team,
  isTenantConfig: false,
  isAwaited: false,
  lastUsedAt: 5,
  ...more,
});
const own = (team, state) => pod(team, state, { teamNamespace: 'new', isTenantConfig: true });

test.for([
  ['there is room', [pod('a', 'busy')], undefined],
  ['a stuck Pod does not count', [pod('a', 'busy'), pod('b', 'stuck')], undefined],
  ['all are busy', [pod('a', 'busy'), pod('b', 'starting')], ['all', undefined]],
  ['the longest idle makes way', [pod('a', 'idle'), pod('b', 'idle', { lastUsedAt: 1 })], ['all', 'b']],
  ['not one that is about to be used', [pod('a', 'busy'), pod('b', 'idle', { isAwaited: true })], ['all', undefined]],
  ['one at a time', [pod('a', 'leaving', { isMakingWay: true }), pod('b', 'idle')], ['all', undefined]],
  ['but not behind one that leaves after a long apply', [pod('a', 'leaving'), pod('b', 'idle')], ['all', 'b']],
  ['not for a second Pod', [pod('new', 'busy'), pod('b', 'idle')], ['all', undefined]],
  ["a tenant's stuck Pods count against it", ['a', 'b', 'c', 'd'].map((team) => own(team, 'stuck')), ['tenant', 'a']],
])('limits: %s', ([, pods, expected]) => {
  const full = limitFor({ team: 'new', teamNamespace: 'new', isTenantConfig: true }, pods, 2);
  expect(full && [full.limit, full.yielding?.team]).toEqual(expected);
});

const container = (state) => ({ containerStatuses: [{ name: 'runner', state }] });

test.for([
  [{ podIP: '10.0.0.9', ...container({ running: {} }) }, { address: '10.0.0.9' }],
  [{ podIP: '10.0.0.9', ...container({ waiting: { reason: 'ContainerCreating' } }) }, {}],
  [container({ waiting: { reason: 'ErrImagePull', message: 'no' } }), { obstacle: 'ErrImagePull: no' }],
  // A node that is lost proves nothing about its containers.
  [{ phase: 'Failed', reason: 'NodeLost', ...container({ waiting: {} }) }, { failure: 'NodeLost' }],
  [
    {
      phase: 'Failed',
      reason: 'Evicted',
      message: 'low on disk',
      ...container({ terminated: { exitCode: 137, message: 'log' } }),
    },
    {
      failure: 'Evicted: low on disk; Error, exit code 137',
      termination: 'Evicted: low on disk; Error, exit code 137',
    },
  ],
])('the view of a Pod with %j', ([status, expected]) => {
  const { address, obstacle, failure, termination } = viewOf({ metadata: {}, status });
  expect({ address, obstacle, failure, termination }).toEqual(expected);
});

test("teams never share a Pod's name, and a config cannot set the labels that say whose it is", () => {
  const options = { namespace: 'runners', group: 'all', workRoot: '/tofu', settings: { shutdownGraceMs: 0 } };
  const runner = { labels: { 'opentofu.upbound.io/team': 'other' } };
  const teams = [
    ['a', 'ProviderConfig', 'b-c'],
    ['a-b', 'ProviderConfig', 'c'],
    ['a-b', 'ClusterProviderConfig', 'c'],
    [undefined, 'ProviderConfig', 'a-b-c'],
    ['n'.repeat(63), 'ProviderConfig', 'c.'.repeat(120)],
  ].map(([namespace, kind, name]) => templateFor({ namespace, config: { kind, name } }, runner, 'image', options));
  const names = teams.map(({ nameOf }) => nameOf(10));
  expect(new Set(names).size).toBe(teams.length);
  for (const name of names) expect(name).toMatch(/^[a-z][a-z\d-]{0,61}\d$/);
  expect(viewOf(teams[0].podFor(names[0], 'key')).team).toBe(teams[0].team);
});

test('wildcards match as a regular expression would', () => {
  const random = new Random(1, 'wildcards');
  const word = (letters) => Array.from({ length: random.between(0, 6) }, () => random.pick(letters)).join('');
  for (let round = 0; round < 5000; round++) {
    const [pattern, text] = [word(['a', 'b', '*']), word(['a', 'b'])];
    expect([pattern, text, matchesWildcard(pattern, text)]).toEqual([
      pattern,
      text,
      new RegExp(`^${pattern.replaceAll('*', '.*')}$`).test(text),
    ]);
  }
});

test('frames arrive whole, however the bytes are cut', async () => {
  const random = new Random(1, 'frames');
  for (let round = 0; round < 100; round++) {
    const message = () =>
      random.between(0, 2) ? Buffer.alloc(random.between(0, 9), round) : { text: 'é😀'.repeat(random.between(0, 4)) };
    const [sent, wire] = [Array.from({ length: random.between(0, 6) }, message), new PassThrough()];
    for (const each of sent) await writeFrame(wire, each);
    const chunks = [];
    for (let rest = await buffer(wire.end()); rest.length > 0; rest = rest.subarray(chunks.at(-1).length))
      chunks.push(rest.subarray(0, random.between(1, 12)));
    const received = [];
    for await (const { content } of readFrames(Readable.from(chunks))) received.push(content);
    expect(received).toEqual(sent);
  }
});

const user = (namespace, since, more) => ({ workspace: { namespace, name: 'w' }, binding: { since, ...more } });

test.for([
  ['an applied state beats an earlier sighting', user('a', '1'), user('b', '2', { applied: true }), [true, false]],
  ['but not on the word of a runner', user('a', '1'), user('b', '2', { applied: true, byRunner: true }), [false, true]],
  [
    'which cannot claim to have inherited it either',
    user('a', '1', { inherited: true }),
    user('b', '2', { inherited: true, byRunner: true }),
    [false, true],
  ],
  [
    'unless both are in one namespace',
    user('a', '1'),
    user('a', '2', { applied: true, byRunner: true }),
    [true, false],
  ],
  ['a runner that was first counts', user('a', '1', { applied: true, byRunner: true }), user('b', '2'), [false, true]],
])('two users of one lineage: %s', ([, first, second, expected]) => {
  expect([yieldsTo(first, second), yieldsTo(second, first)]).toEqual(expected);
});

test('a record takes only so many states that nothing would prune', () => {
  const states = (count, kind) => Array.from({ length: count }, () => ({ kind }));
  requireRoomForVersion({ states: [...states(19, 'side'), ...states(5, 'earlier')] });
  expect(() => requireRoomForVersion({ states: states(20, 'side') })).toThrow('has 20 states already');
});

test.for([
  ['a claim', { path: '/data/a' }, 'default', {}, true],
  ['a named workspace, for which path does not count', { path: '/data/a' }, 'named', {}, false],
  ['its workspace_dir', { workspace_dir: '/data' }, 'named', {}, true],
  ['a path that only begins alike', { path: '/database' }, 'default', {}, false],
  ['a read-only mount', { path: '/data/a' }, 'default', { readOnly: true }, false],
  ['a Secret within the claim', { path: '/data/keys/a' }, 'default', {}, false],
])('whether a local state outlasts its Pod: %s', ([, config, tofuWorkspace, more, expected]) => {
  const runner = {
    volumes: [
      { name: 'data', persistentVolumeClaim: {} },
      { name: 'keys', secret: {} },
    ],
    volumeMounts: [
      { name: 'data', mountPath: '/data', ...more },
      { name: 'keys', mountPath: '/data/keys/' },
    ],
  };
  expect(outlastsPod(stateFileOf({ config }, '/tofu/uid', tofuWorkspace), runner)).toBe(expected);
});

test.for([
  [0, false],
  [120_000, true],
])('an execution that a runner reads after a freeze of %i ms begins as interrupted: %s', ([frozenMs, expected]) => {
  const claim = { remainingMs: 60_000, graceMs: 1000, hasBackend: false };
  const execute = vi.fn(async function* () {});
  const { extendClaim, start } = new HostedSession({ execute }, new AbortController().signal).handlersFor({});
  extendClaim(claim);
  const clock = vi.spyOn(Date, 'now').mockReturnValue(Date.now() + frozenMs);
  start({ claim });
  clock.mockRestore();
  expect(execute.mock.calls[0][1].interrupt.aborted).toBe(expected);
});

test('the sessions of a Pod share what it may make the provider hold, and give it back', () => {
  const allowance = new Allowance();
  const [first, second] = [new Budget(allowance), new Budget(allowance)];
  const pieces = 'ab,'.repeat(250_000);
  first.spendOnSecret(pieces);
  expect(() => second.spendOnSecret(pieces)).toThrow('more than 256 MiB');
  for (const budget of [first, second]) budget.release();
  expect(allowance.held).toBe(0);
});
