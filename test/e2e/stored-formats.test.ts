import { cpSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync, gzipSync } from 'node:zlib';
import { KubeConfig } from '@kubernetes/client-node';
import { expect, test } from 'vitest';
import { KubeClient } from '../../src/kube/client.ts';
import { ensureKeys } from '../../src/pods/keys.ts';
import { teamIdOf } from '../../src/pods/template.ts';
import { viewOf } from '../../src/pods/view.ts';
import { event, RESULTS } from '../../src/runner/remote/answers.ts';
import { Layout } from '../../src/runner/workdir/layout.ts';
import { Workdir } from '../../src/runner/workdir/workdir.ts';
import { encodeResources } from '../../src/state/resource-list.ts';
import { Store } from '../../src/state/store.ts';
import { isUsed } from '../../src/state/transitions/requests.ts';
import { noteRunDead } from '../../src/state/transitions/runs.ts';
import { lastAppliedInputs } from '../../src/workspace/inputs/snapshot.ts';
import { ownershipOf } from '../../src/workspace/model/ownership.ts';
import { objectPath, providerNamespace, useCluster } from '../support/index.ts';
import { localStateIn } from '../support/local-state.ts';
import { STORE_PATH } from '../support/records.ts';

// The fixtures are what a real provider stored. They never change: a new version gets new ones.

const cluster = useCluster({ provider: false });
const NAME = { namespace: 'default', name: 'fixture' };
const UID = 'a3d88984-5037-413e-894d-0153c3e9d37e';
const runner = JSON.parse(readFileSync('test/fixtures/runner-v1.json', 'utf8'));

async function storeWith(fixture: string): Promise<Store> {
  await cluster.kubectl(['create', '-f', `test/fixtures/${fixture}`]);
  return new Store(newClient(), providerNamespace);
}

function newClient(): KubeClient {
  const config = new KubeConfig();
  config.loadFromFile(cluster.providerKubeconfig);
  return new KubeClient(config, { userAgent: 'test' });
}

async function setVersion({ secretName }, version: number) {
  const path = `${STORE_PATH}/${secretName.split('/')[1]}`;
  const stored = JSON.parse(
    String(gunzipSync(Buffer.from((await cluster.api.get(path)).data['record.json.gz'], 'base64'))),
  );
  await cluster.api.patch(path, {
    data: { 'record.json.gz': gzipSync(JSON.stringify({ ...stored, version })).toString('base64') },
  });
}

test('a record of version 1 opens whole, and a later one is refused', async () => {
  const record = await (await storeWith('record-v1.json')).load(NAME);
  const { value, blobs } = record;
  expect(value).toMatchObject({
    uid: UID,
    binding: { applied: true, hasBackend: false },
    nothingToDestroy: false,
    states: [{ kind: 'current' }, { kind: 'earlier' }],
    run: { journal: { 'terraform_data.quick': { status: 'made' }, 'terraform_data.slow': { status: 'started' } } },
    unrecorded: [{ address: 'terraform_data.quick', id: expect.any(String) }, { address: 'terraform_data.slow' }],
    approvals: { count: 4 },
    lockFile: { text: expect.stringContaining('3.7.2') },
  });
  const request = { annotation: 'opentofu.upbound.io/replace', addresses: [] };
  expect(['1', '3'].map((token) => isUsed(value, { ...request, token }))).toEqual([true, false]);
  expect(await lastAppliedInputs(record)).toMatchObject({ 'Secret default/fixture k': 'dmFsdWU=' });
  expect(String(await blobs.get(value.sensitiveOutputs))).toBe('{"token":{"n":9007199254740993}}');
  const { file, open } = localStateIn(cluster.tempDirectory(), 'fixture');
  await (await open(record)).restore();
  expect(JSON.parse(readFileSync(file, 'utf8'))).toMatchObject({ lineage: value.binding.lineage, serial: 2 });

  await setVersion(record, 2);
  await expect(record.reload()).rejects.toThrow('it has format version 2, and this release reads 1');
});

test('a record of version 2 still says where its state went, and the state opens there', async () => {
  const store = await storeWith('record-v2.json');
  const [old, renamed] = await Promise.all(['old', 'new'].map((name) => store.load({ namespace: 't9f0878ac', name })));
  const { uid } = renamed.value.movedFrom;
  expect(old.value).toMatchObject({ version: 2, moved: { to: 't9f0878ac/new', uid, isComplete: true }, states: [] });
  expect(ownershipOf(old.value, { metadata: { uid } })).toMatchObject({ role: 'Moved', onDeletion: 'leave' });
  const { file, open } = localStateIn(cluster.tempDirectory(), 'old');
  await (await open(renamed)).restore();
  expect(JSON.parse(readFileSync(file, 'utf8')).resources).toMatchObject([{ type: 'terraform_data', name: 'a' }]);

  await setVersion(old, 3);
  await expect(old.reload()).rejects.toThrow('it has format version 3, and this release reads 2');
});

test('a record of version 3 has what it takes to attach, and is of version 1 again once its run has ended', async () => {
  const record = await (await storeWith('record-v3.json')).load({ ...NAME, name: 'in-pod' });
  const { metadata } = runner.pod;
  expect(record.value).toMatchObject({
    version: 3,
    run: {
      journal: { 'terraform_data.slow': { status: 'started' } },
      inPod: {
        pod: { name: metadata.name, uid: metadata.uid },
        directory: record.value.uid,
        goal: { operation: 'create' },
        tofuWorkspace: 'in-pod',
      },
    },
  });
  await record.update(noteRunDead);
  await record.reload();
  expect(record.value).toMatchObject({ version: 1, run: { ended: 'interrupted' } });
});

test('a runner Pod of protocol version 1 is found, and its answers and tickets are understood', async () => {
  const { pod, secretKeys: data, answers } = runner;
  const view = viewOf(pod);
  const team = teamIdOf({ namespace: 'default', config: { kind: 'ProviderConfig', name: 'default' } }, 'all');
  expect(view).toMatchObject({
    team,
    teamNamespace: 'default',
    isTenantConfig: true,
    isProtected: true,
    idleMs: 900_000,
  });
  for (const [method, frames] of Object.entries(answers))
    for (const frame of frames)
      expect(frame.event ? event.parse(frame.event) : RESULTS[method].parse(frame.result)).toEqual(
        frame.event ?? frame.result,
      );

  const metadata = { namespace: 'default', name: view.secretName };
  await cluster.api.create({ apiVersion: 'v1', kind: 'Secret', metadata, data });
  const [{ ticket, ...directory }] = answers.status[0].result.unattended;
  expect((await ensureKeys(newClient(), { ...view, namespace: 'default' })).ticketFor(directory)).toBe(ticket);
});

test('a history of version 1 opens whole, and a later one is refused', async () => {
  const workspace = { apiVersion: 'opentofu.m.upbound.io/v1beta1', kind: 'Workspace', metadata: { ...NAME, uid: UID } };
  const history = (await storeWith('history-v1.json')).historyOf(workspace);
  const runs = await history.runs();
  expect(runs.map(({ summary }) => `${summary.sequence} ${summary.result}`)).toEqual([
    '3 Interrupted',
    '2 Succeeded',
    '1 Succeeded',
  ]);
  expect(runs[0]).toMatchObject({
    summary: { unrecorded: [{ address: 'terraform_data.quick' }, { address: 'terraform_data.slow' }] },
    plan: expect.stringContaining('Plan: 2 to add'),
    log: expect.stringContaining('terraform_data.slow: Creating...'),
  });
  expect([(await history.read(0)).summary.planId, await history.nextSequence()]).toEqual(['ba48137145f375fd', 4]);

  await history.write({ ...runs[0], summary: { ...runs[0].summary, version: 2 } });
  await expect(history.runs()).rejects.toThrow('has format version 2');
});

test('a list of resources of version 1 opens whole, and a later one is refused', async () => {
  const workspace = { apiVersion: 'opentofu.m.upbound.io/v1beta1', kind: 'Workspace', metadata: { ...NAME, uid: UID } };
  const history = (await storeWith('resources-v1.json')).historyOf(workspace);
  const addresses = ['terraform_data.a', 'module.b.terraform_data.c["d"]'];
  expect(await history.readResources()).toEqual({ addresses, omitted: 0 });

  const stored = JSON.parse(readFileSync('test/fixtures/resources-v1.json', 'utf8'));
  expect(encodeResources(addresses)).toEqual(stored.data);
  await cluster.api.patch(objectPath(stored), { stringData: { 'resources.json': '{"version":2}' } });
  await expect(history.readResources()).rejects.toThrow('has format version 2');
});

test("a directory's notes of version 1 open whole, and later ones are refused", async () => {
  const workdir = new Workdir(new Layout(cluster.tempDirectory()), UID);
  const notes = join(workdir.privatePath, 'notes.json');
  cpSync('test/fixtures/notes-v1.json', notes);
  await workdir.readNotes();
  expect(workdir).toMatchObject({
    owner: NAME,
    initialized: { tofuVersion: '1.11.5', tofuWorkspace: 'fixture' },
    localState: { tofuWorkspace: 'fixture', baseSerial: 2 },
  });

  writeFileSync(notes, '{"version":2}');
  await expect(workdir.readNotes()).rejects.toThrow('has format version 2');
});
