import { cpSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { KubeConfig } from '@kubernetes/client-node';
import { expect, test } from 'vitest';
import { KubeClient } from '../../src/kube/client.ts';
import { Layout } from '../../src/runner/workdir/layout.ts';
import { Workdir } from '../../src/runner/workdir/workdir.ts';
import { Store } from '../../src/state/store.ts';
import { isUsed } from '../../src/state/transitions/requests.ts';
import { lastAppliedInputs } from '../../src/workspace/inputs/snapshot.ts';
import { ownershipOf } from '../../src/workspace/model/ownership.ts';
import { providerNamespace, useCluster } from '../support/index.ts';
import { localStateIn } from '../support/local-state.ts';

// The fixtures are what a real provider stored. They never change: a new version gets new ones.

const cluster = useCluster({ provider: false });
const NAME = { namespace: 'default', name: 'fixture' };
const UID = 'a3d88984-5037-413e-894d-0153c3e9d37e';

async function storeWith(fixture: string): Promise<Store> {
  await cluster.kubectl(['create', '-f', `test/fixtures/${fixture}`]);
  const config = new KubeConfig();
  config.loadFromFile(cluster.providerKubeconfig);
  return new Store(new KubeClient(config, { userAgent: 'test' }), providerNamespace);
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

  await record.update((later) => Object.assign(later, { version: 2 }));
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

  await old.update((later) => Object.assign(later, { version: 3 }));
  await expect(old.reload()).rejects.toThrow('it has format version 3, and this release reads 2');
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
