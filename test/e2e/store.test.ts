import { randomUUID } from 'node:crypto';
import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pino } from 'pino';
import { expect, test, vi } from 'vitest';
import { familyOf } from '../../src/api/kinds.ts';
import { Editor } from '../../src/kube/editor.ts';
import { LocalRunner } from '../../src/runner/local-runner.ts';
import { NO_STATE } from '../../src/runner/protocol/state.ts';
import { identifyProcess } from '../../src/runner/system/liveness.ts';
import { Layout } from '../../src/runner/workdir/layout.ts';
import { Workdir } from '../../src/runner/workdir/workdir.ts';
import { Store } from '../../src/state/store.ts';
import { markMoved } from '../../src/state/transitions/moves.ts';
import { bind, forgetDestroyed } from '../../src/state/transitions/ownership.ts';
import { spendApproval } from '../../src/state/transitions/requests.ts';
import { receiveState } from '../../src/workspace/moves/receive.ts';
import { RunClaim } from '../../src/workspace/run/claim.ts';
import { claimRun } from '../../src/workspace/run/execute.ts';
import { WorkdirCleanup } from '../../src/workspace/workdir-cleanup.ts';
import { namespacedScope, providerNamespace, useCluster } from '../support/index.ts';
import { localStateIn } from '../support/local-state.ts';
import { stored } from '../support/records.ts';
import { stateOf, storeRig } from '../support/store-rig.ts';

const cluster = useCluster({ provider: false });
const { faultyClient, disk } = storeRig(cluster);

const self = await identifyProcess();
const someRun = { operation: 'apply', process: self, who: [], startedAt: '', expiresAt: '', graceMs: 0, journal: {} };
const someVersion = { lineage: 'one', serial: 1, savedAt: '', blob: { id: 'b', parts: 1, bytes: 1, sha256: '' } };

test('a part without a record is collected a week after it is found without a Workspace too', async () => {
  const workspace = { name: 'written-late' };
  const store = new Store(faultyClient().client, providerNamespace);
  const { blobs } = await store.load(workspace);
  const blob = await blobs.put(Buffer.from('inputs of a reconcile that was overtaken'));
  const staysAfter = async (days: number, isGone: boolean) => {
    const clock = vi.spyOn(performance, 'now').mockReturnValue(days * 86_400_000);
    await store.sweep(async ({ name }) => isGone && name === workspace.name).finally(() => clock.mockRestore());
    return blobs.isIntact(blob);
  };
  expect([await staysAfter(0, false), await staysAfter(10, false)]).toEqual([true, true]);
  expect([await staysAfter(20, true), await staysAfter(26, true)]).toEqual([true, true]);
  expect(await staysAfter(28, true)).toBe(false);
});

test('the stray part of an empty record whose Workspace is gone is collected after an hour, and then the record', async () => {
  const workspace = { name: 'left-to-the-sweep' };
  const store = new Store(faultyClient().client, providerNamespace);
  const record = await store.load(workspace);
  await record.update((value) => Object.assign(value, { nothingToDestroy: true }));
  const blob = await record.blobs.put(Buffer.from('inputs of a reconcile that was killed'));
  const staysAfter = async (minutes: number) => {
    const clock = vi.spyOn(Date, 'now').mockReturnValue(Date.now() + minutes * 60_000);
    await store.sweep(async ({ name }) => name === workspace.name).finally(() => clock.mockRestore());
    return { part: await record.blobs.isIntact(blob), record: (await store.load(workspace)).exists };
  };
  expect((await staysAfter(0)).part).toBe(true);
  expect((await staysAfter(61)).part).toBe(false);
  expect(await staysAfter(62)).toEqual({ part: false, record: false });
});

test('a record that was read before someone saved into it is not removed', async () => {
  const workspace = { name: 'reborn' };
  const pod = disk(workspace);
  const { record: stale } = await pod.open();
  await stale.update((value) => Object.assign(value, { nothingToDestroy: true }));
  const state = stateOf(1);
  await pod.save(state);
  await stale.remove();
  expect(await disk(workspace).sync()).toBe(state);
});

test('a save whose answer is lost does not turn the rest of the run into a fork', async () => {
  const workspace = { name: 'lost-answer' };
  const pod = disk(workspace);
  await pod.save(stateOf(1));
  const steps = await pod.save(stateOf(2));
  await expect(pod.save(stateOf(3), { step: steps - 1, goesThrough: true, lasts: true })).rejects.toThrow('injected');
  const last = stateOf(4);
  pod.write(last);
  expect(await pod.sync()).toBe(last);
});

test("a pod that returns after its base has left the history cannot replace its successor's state", async () => {
  const workspace = { name: 'long-away' };
  const [away, successor] = [disk(workspace), disk(workspace)];
  await away.save(stateOf(1));
  await successor.sync();
  for (let serial = 2; serial <= 8; serial++) await successor.save(stateOf(serial));
  await away.save(stateOf(20));
  expect((await away.open()).record.value.states.slice(0, 2)).toMatchObject([
    { kind: 'side', serial: 20 },
    { kind: 'current', serial: 8 },
  ]);
});

test.for([
  ["during another's run", { id: 'other' }, 'side'],
  ['after its run was given up for dead, with nothing done since', { id: 'late', ended: 'interrupted' }, 'current'],
])('what a pod saves %s', async ([name, run, kind]) => {
  const pod = disk({ name });
  const { record, local } = await pod.open();
  await record.update((value) => Object.assign(value, { run: { ...someRun, ...run } }));
  pod.write(stateOf(1));
  await local.save('late');
  expect([record.value.states, local.isCurrentIn(record.value)]).toMatchObject([[{ kind }], kind === 'current']);
});

test.for([
  ['nothing', () => {}, 'claimed'],
  ['a pause', ({ handle }) => handle.annotate({ 'crossplane.io/paused': 'true' }), 'again'],
  ['a new object of its name', ({ other }) => other.update((value) => Object.assign(value, { uid: 'new' })), 'retry'],
  [
    'a state that a backend refused',
    ({ other }) => other.update(({ states }) => states.push({ ...someVersion, kind: 'errored', tofuWorkspace: 'w' })),
    'retry',
  ],
])('a run is claimed only if nothing has come since its plan: %s', async ([, meanwhile, result]) => {
  const handle = await (await cluster.tenant(namespacedScope)).workspace({ module: '' });
  const [workspace, { client }] = [await handle.get(), faultyClient()];
  const [record, other] = await Promise.all(
    [1, 2].map(() => new Store(client, providerNamespace).load(workspace.metadata)),
  );
  await record.update((value) => Object.assign(value, { uid: handle.uid, nothingToDestroy: true }));
  await other.reload();
  await meanwhile({ handle, other });
  const never = new AbortController().signal;
  const managed = { workspace, record, editor: new Editor(client, familyOf(workspace.metadata).workspace, workspace) };
  const module = { tofu: { session: {}, signals: { plans: never } }, tofuWorkspace: 'w', lockSignatures: [] };
  const host = { process: self, claimTtlMs: 60_000, shutdown: never };
  const request = { goal: { operation: 'update' }, before: NO_STATE };
  const { next = 'claimed' } = await claimRun(managed, module, host, request, spendApproval('plan'));
  expect(next).toBe(result);
  await other.reload();
  const { run, approvals, nothingToDestroy } = other.value;
  expect([run, approvals, !nothingToDestroy].map(Boolean)).toEqual(Array(3).fill(next === 'claimed'));
});

function claimOn(record) {
  const run = { id: randomUUID(), operation: 'apply', who: [], startedAt: new Date().toISOString() };
  return new RunClaim(run, { record, process: self, ttlMs: 60_000, state: NO_STATE, hasBackend: true, onRenewed() {} });
}

/** The claim of a run with a backend, which another pod has closed since. */
async function claimClosedBySuccessor(name: string) {
  const pod = disk({ name });
  const [{ record }, { record: successor }] = [await pod.open(), await pod.open()];
  const claim = claimOn(record);
  await claim.acquire(() => true);
  await successor.reload();
  await successor.update((value) => Object.assign(value, { run: undefined }));
  return { claim, successor };
}

test('a run that another pod has closed still reports what it made, and the lock that it held', async () => {
  const { claim, successor } = await claimClosedBySuccessor('thawed');
  const at = new Date().toISOString();
  claim.note({ type: 'begun', at });
  claim.note({ type: 'resource', address: 'a.b', action: 'create', step: 'complete', id: 'made' });
  await claim.release('interrupted', () => {});
  await successor.reload();
  expect(successor.value).toMatchObject({ unrecorded: [{ address: 'a.b', id: 'made' }], lockEvidence: { to: at } });
});

test('a state that was saved beside a backend, and never moved there, outlasts the destroy', async () => {
  await cluster.startProvider({ args: ['--watch-label-selector=served'] });
  const tenant = await cluster.tenant(namespacedScope);
  const config = await tenant.config({ configuration: tenant.kubernetesBackend() });
  const module = 'resource "terraform_data" "a" {}';
  const workspace = await tenant.workspace({ module }, { config, labels: { served: 'yes' } });
  await workspace.ready();
  const late = stateOf(1);
  await disk(workspace, workspace.name).save(late);
  await workspace.delete();
  await workspace.gone();
  expect((await stored(cluster, workspace)).state('abandoned')).toBe(late);
});

test("a time-out that fires after a freeze does not let tofu save over a successor's state", async () => {
  const { claim } = await claimClosedBySuccessor('timed-out');
  const signals = [];
  for (const name of ['interrupt', 'kill']) claim.signals[name].addEventListener('abort', () => signals.push(name));
  const clock = vi.spyOn(Date, 'now').mockReturnValue(Date.now() + 3_600_000);
  await claim.stop(new Error('timed out')).finally(() => clock.mockRestore());
  await claim.release('interrupted');
  expect(signals).toEqual(['kill', 'interrupt']);
});

test('a refund gives back what its own run spent, and nothing that a successor has spent since', async () => {
  const pod = disk({ name: 'refund' });
  const [{ record }, { record: successor }] = [await pod.open(), await pod.open()];
  const [first, second] = [claimOn(record), claimOn(successor)];
  await first.acquire(() => true, spendApproval('first'));
  await successor.reload();
  await successor.update((value) => Object.assign(value, { run: undefined }));
  await second.acquire(() => true, spendApproval('second'));
  await first.refund();
  expect(record.value.approvals).toEqual({ count: 2, last: 'second' });
  await second.refund();
  expect(successor.value.approvals).toEqual({ count: 1, last: 'first' });
});

test('a move does not go on once another Workspace has marked the source, while its directory was being saved', async () => {
  const tenant = await cluster.tenant(namespacedScope);
  const handle = await tenant.workspace({ module: '' }, { annotations: { 'opentofu.upbound.io/moved-from': 'old' } });
  const [workspace, { client }] = [await handle.get(), faultyClient()];
  const store = new Store(client, providerNamespace);
  const old = { namespace: tenant.namespace, name: 'old' };
  await disk(old, 'old').save(stateOf(1));
  const source = await store.load(old);
  await source.update((value) => Object.assign(value, { uid: 'old', run: { ...someRun, id: 'r', ended: 'failed' } }));
  const nothing = async () => undefined;
  const open = async () => {
    await source.update(markMoved({ to: `${tenant.namespace}/another`, externalName: 'old' }));
    return { localStateNote: nothing, inspectStateFile: nothing, close: nothing };
  };
  const editor = new Editor(client, familyOf(workspace.metadata).workspace, workspace);
  const managed = { workspace, editor, permissions: {}, record: await store.load(workspace.metadata) };
  const peers = { store, get: nothing, index: { filter: () => [] } };
  expect(await receiveState(managed, peers, { runner: { open } }).next()).toMatchObject({ value: { next: 'soon' } });
  expect([(await stored(cluster, handle)).record, (await stored(cluster, old)).record.states.length]).toEqual([
    undefined,
    1,
  ]);
});

test.for([
  ['goes', '', false],
  ['stays if it has an errored state that is cut short', '{"version": 4, "resources": [', true],
])('the directory of a Workspace that is gone %s', async ([, errored, stays]) => {
  const [root, uid, { client }] = [cluster.tempDirectory(), randomUUID(), faultyClient()];
  const workdir = new Workdir(new Layout(root), uid);
  await workdir.create();
  await workdir.markInitialized({ directory: workdir.path, tofuWorkspace: 'w' });
  writeFileSync(join(workdir.path, 'errored.tfstate'), errored);
  vi.stubEnv('XP_TF_DIR', root);
  const log = pino({ enabled: false });
  const runner = await LocalRunner.start({ controller: self, claimTtlMs: 60_000 }, log);
  vi.unstubAllEnvs();
  const cleanup = new WorkdirCleanup({
    client,
    store: new Store(client, providerNamespace),
    host: { runner, log, pods: { removeDirectory() {} } },
  });
  cleanup.add('default/gone', uid);
  expect([await cleanup.cleanUp('default/gone'), existsSync(workdir.path)]).toEqual([true, stays]);
});

test('a state is saved from a disk that is too full for a note', async () => {
  const workspace = { name: 'full' };
  const { record } = await disk(workspace).open();
  const [{ file, open }, state] = [localStateIn(cluster.tempDirectory(), 'default'), stateOf(1)];
  writeFileSync(file, state);
  const local = await open(record, { noteLocalState: () => Promise.reject(new Error('ENOSPC')) });
  // tofu may write again during a run, and that would then not be known to follow from this.
  await expect(local.saveDuring('run')).rejects.toThrow('ENOSPC');
  expect((await stored(cluster, workspace)).state()).toBeUndefined();
  await expect(local.save()).rejects.toThrow('ENOSPC');
  expect((await stored(cluster, workspace)).state()).toBe(state);
});

test.for([
  ['that it saved before is not stored again', undefined, []],
  ['that the record has never had is stored', stateOf(2), ['current']],
])("after a destroy, another pod's state %s", async ([, late, kinds]) => {
  const pod = disk({ name: randomUUID() });
  await pod.save(stateOf(1));
  const found = { state: { ...NO_STATE, lineage: 'one', serial: 1 }, tofuWorkspace: 'default', hasBackend: false };
  await (await pod.open()).record.update(bind(found), forgetDestroyed(found));
  await pod.save(late);
  expect((await pod.open()).record.value.states.map(({ kind }) => kind)).toEqual(kinds);
});
