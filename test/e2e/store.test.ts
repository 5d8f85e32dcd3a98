import { randomBytes, randomUUID } from 'node:crypto';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { KubeConfig } from '@kubernetes/client-node';
import fc from 'fast-check';
import { expect, test, vi } from 'vitest';
import { familyOf } from '../../src/api/kinds.ts';
import { ApiError, KubeClient } from '../../src/kube/client.ts';
import { Editor } from '../../src/kube/editor.ts';
import { Claim } from '../../src/state/claim.ts';
import { identifyProcess } from '../../src/state/liveness.ts';
import { LocalState } from '../../src/state/local-state.ts';
import { Store } from '../../src/state/store.ts';
import { spendApproval } from '../../src/state/transitions/requests.ts';
import { NO_STATE } from '../../src/tofu/state.ts';
import { acquireClaim } from '../../src/workspace/apply/claimed.ts';
import { namespacedScope, providerNamespace, useCluster } from '../support/index.ts';
import { stored } from '../support/records.ts';

const cluster = useCluster({ provider: false });

interface Fault {
  /** Counts requests from 0. */
  step: number;
  /** Whether that request takes effect, and only its answer is lost. */
  goesThrough: boolean;
  /** Whether all later requests fail as well, as when the process dies. */
  lasts: boolean;
}

/** A client for the real API server that fails on cue. */
function faultyClient(fault?: Fault) {
  const config = new KubeConfig();
  config.loadFromFile(cluster.providerKubeconfig);
  const client = new KubeClient(config, { userAgent: 'test' });
  const counter = { steps: 0 };
  for (const method of ['get', 'create', 'replace', 'delete']) {
    const real = client[method].bind(client);
    client[method] = async (...args) => {
      const step = counter.steps++;
      if (!fault || step < fault.step || (step > fault.step && !fault.lasts)) return real(...args);
      if (step === fault.step && fault.goesThrough) await real(...args);
      throw new ApiError(0, 'injected');
    };
  }
  return { client, counter };
}

const self = await identifyProcess();
const someRun = { operation: 'apply', process: self, who: [], startedAt: '', expiresAt: '', graceMs: 0, journal: {} };
const someVersion = { lineage: 'one', serial: 1, savedAt: '', blob: { id: 'b', parts: 1, bytes: 1, sha256: '' } };

const stateOf = (serial: number, bytes = 10) =>
  JSON.stringify({ version: 4, serial, lineage: 'one', filler: randomBytes(bytes).toString('base64') });

/** One pod's disk. Each call stands for a new process on it. */
function disk(workspace: { name: string }, tofuWorkspace = 'default') {
  const file = join(cluster.tempDirectory(), 'terraform.tfstate');
  const note = { file, tofuWorkspace };
  const open = async (fault?: Fault) => {
    const { client, counter } = faultyClient(fault);
    const record = new Store(client, providerNamespace).recordOf(workspace);
    await record.reload();
    return {
      counter,
      record,
      local: new LocalState(record, note, async (changed) => void Object.assign(note, changed)),
    };
  };
  return {
    open,
    write: (content: string) => writeFileSync(file, content),
    save: async (content?: string, fault?: Fault) => {
      if (content) writeFileSync(file, content);
      const { local, counter } = await open(fault);
      await local.save();
      return counter.steps;
    },
    sync: async () => {
      const { local } = await open();
      await local.save();
      await local.restore();
      return readFileSync(file, 'utf8');
    },
  };
}

test('20 MB that do not compress come back whole, and history is capped by bytes', async () => {
  const workspace = { name: 'large' };
  const [pod, content] = [disk(workspace), stateOf(3, 20_000_000)];
  for (const each of [stateOf(1, 14_000_000), stateOf(2, 20_000_000), content]) await pod.save(each);
  expect((await disk(workspace).sync()) === content).toBe(true);
  const { states } = (await pod.open()).record.value;
  expect(states.map(({ kind, serial }) => `${kind} ${serial}`)).toEqual(['current 3', 'earlier 2']);
  expect(states[0].blob.parts).toBeGreaterThan(20);
});

test('a failure at any step of a save leaves the old state or the new, and the next save completes it', async () => {
  const workspace = { name: 'steps' };
  const pod = disk(workspace);
  let serial = 0;
  while (serial < 6) await pod.save(stateOf(++serial));
  let before = stateOf(++serial, 1_000_000);
  const steps = await pod.save(before);
  expect(steps).toBeGreaterThan(4);
  for (let step = 0; step < steps; step++) {
    for (const goesThrough of [false, true]) {
      const next = stateOf(++serial, 1_000_000);
      await pod.save(next, { step, goesThrough, lasts: true }).catch(() => {});
      expect([before, next].includes(await disk(workspace).sync()), `step ${step}`).toBe(true);
      await pod.save();
      expect((await disk(workspace).sync()) === next, `step ${step}`).toBe(true);
      before = next;
    }
  }
  const { record } = await pod.open();
  expect(record.value.states.map(({ kind }) => kind)).toEqual(['current', ...Array(5).fill('earlier')]);

  const named = 1 + record.value.states.reduce((sum, { blob }) => sum + blob.parts, 0);
  const sweep = () => new Store(faultyClient().client, providerNamespace).sweep(async () => true);
  await sweep();
  expect((await stored(cluster, workspace)).secrets.length).toBeGreaterThan(named);
  const clock = vi.spyOn(Date, 'now').mockReturnValue(Date.now() + 7_200_000);
  await sweep().finally(() => clock.mockRestore());
  expect((await stored(cluster, workspace)).secrets).toHaveLength(named);
});

test('a part without a record is collected a week after it is found without a Workspace too', async () => {
  const workspace = { name: 'written-late' };
  const store = new Store(faultyClient().client, providerNamespace);
  const { blobs } = store.recordOf(workspace);
  const blob = await blobs.put(Buffer.from('inputs of a pass that was overtaken'));
  const staysAfter = async (days: number, isGone: boolean) => {
    const clock = vi.spyOn(performance, 'now').mockReturnValue(days * 86_400_000);
    await store.sweep(async ({ name }) => isGone && name === workspace.name).finally(() => clock.mockRestore());
    return blobs.isIntact(blob);
  };
  expect([await staysAfter(0, false), await staysAfter(10, false)]).toEqual([true, true]);
  expect([await staysAfter(20, true), await staysAfter(26, true)]).toEqual([true, true]);
  expect(await staysAfter(28, true)).toBe(false);
});

test('a record that was read before someone saved into it is not removed', async () => {
  const workspace = { name: 'reborn' };
  const pod = disk(workspace);
  const { record: stale } = await pod.open();
  await stale.update((value) => Object.assign(value, { pristine: true }));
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

test('whatever two pods do and however their saves fail, no saved state is replaced by one that does not follow from it', async () => {
  const fault = fc.record({ step: fc.nat(5), goesThrough: fc.boolean(), lasts: fc.boolean() });
  const action = fc.record({
    pod: fc.nat(1),
    kind: fc.constantFrom('apply', 'apply', 'halfWrite', 'sync'),
    fault: fc.option(fault, { freq: 2, nil: undefined }),
  });
  const property = fc.asyncProperty(fc.array(action, { minLength: 5, maxLength: 10 }), async (actions) => {
    const workspace = { name: randomUUID() };
    const pods = [disk(workspace), disk(workspace)];
    // Each state lists the steps that led to it.
    const encode = (steps: number[]) => JSON.stringify({ serial: steps.length, lineage: 'one', steps });
    await pods[0].save(encode([-1]));
    const onDisk = [[-1], JSON.parse(await pods[1].sync()).steps];
    let current = [-1];
    for (const [index, { pod, kind, fault }] of actions.entries()) {
      if (kind === 'halfWrite') await pods[pod].save(encode([...onDisk[pod], index]).slice(0, 30));
      if (kind === 'apply') {
        onDisk[pod] = [...onDisk[pod], index];
        await pods[pod].save(encode(onDisk[pod]), fault).catch(() => {});
      } else {
        const unsaved = kind === 'sync' ? onDisk[pod] : [-1];
        onDisk[pod] = JSON.parse(await pods[pod].sync()).steps;
        const { record } = await pods[pod].open();
        const kept = await Promise.all(
          record.value.states.map(async ({ blob }) => JSON.parse(String(await record.blobs.get(blob))).steps),
        );
        expect(kept.flat()).toContain(unsaved.at(-1));
      }
      const now = JSON.parse(await disk(workspace).sync()).steps;
      expect(now.slice(0, current.length)).toEqual(current);
      current = now;
    }
  });
  await fc.assert(property, { seed: 5, numRuns: 25, endOnFailure: true });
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
  ['nothing', () => {}, expect.any(Claim)],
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
  const [record, other] = [1, 2].map(() => new Store(client, providerNamespace).recordOf(workspace.metadata));
  await record.update((value) => Object.assign(value, { uid: handle.uid, pristine: true }));
  await other.reload();
  await meanwhile({ handle, other });
  const never = new AbortController().signal;
  const pass = {
    workspace,
    record,
    editor: new Editor(client, familyOf(workspace.metadata).workspace, workspace),
    workdir: { freeBytes: async () => 2 ** 30, initialized: { tofuWorkspace: 'w' } },
    services: { process: self, settings: { claimTtlMs: 60_000 } },
    signal: never,
    shutdown: never,
  };
  const claim = await acquireClaim(pass, 'apply', NO_STATE, (value) =>
    Object.assign(value, { approvals: { count: 1 } }),
  );
  expect(claim).toEqual(result);
  await other.reload();
  const { run, approvals, pristine } = other.value;
  expect([run, approvals, pristine === false].map(Boolean)).toEqual(Array(3).fill(claim instanceof Claim));
});

/** The claim of a run with a backend, which another pod has closed since. */
async function claimClosedBySuccessor(name: string) {
  const pod = disk({ name });
  const [{ record }, { record: successor }] = [await pod.open(), await pod.open()];
  const claim = new Claim({
    record,
    process: self,
    ttlMs: 60_000,
    operation: 'apply',
    state: NO_STATE,
    hasBackend: true,
  });
  await claim.acquire(() => true);
  await successor.reload();
  await successor.update((value) => Object.assign(value, { run: undefined }));
  return { claim, successor };
}

test('a run that another pod has closed still reports what it made, and the lock that it held', async () => {
  const { claim, successor } = await claimClosedBySuccessor('thawed');
  const at = new Date().toISOString();
  claim.note({
    type: 'apply_complete',
    '@timestamp': at,
    hook: { action: 'create', resource: { addr: 'a.b' }, id_value: 'made' },
  });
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
  for (const name of ['interrupted', 'killed']) claim[name].addEventListener('abort', () => signals.push(name));
  const clock = vi.spyOn(Date, 'now').mockReturnValue(Date.now() + 3_600_000);
  await claim.stop(new Error('timed out')).finally(() => clock.mockRestore());
  await claim.release('interrupted');
  expect(signals).toEqual(['killed', 'interrupted']);
});

test('a refund gives back what its own run spent, and nothing that a successor has spent since', async () => {
  const pod = disk({ name: 'refund' });
  const [{ record }, { record: successor }] = [await pod.open(), await pod.open()];
  const claimOn = (on) => new Claim({ record: on, process: self, ttlMs: 60_000, operation: 'apply', state: NO_STATE });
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
