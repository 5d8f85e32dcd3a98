import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync } from 'node:zlib';
import { describe, expect, test } from 'vitest';
import { clusterScope, eventually, isInPods, namespacedScope, useCluster } from '../support/index.ts';
import { ENCRYPTION } from '../support/modules.ts';
import { requestIn, STORE_PATH, stored } from '../support/records.ts';
import {
  A,
  blocked,
  deleted,
  EXTERNAL_NAME,
  FINALIZER,
  failing,
  held,
  loseDisk,
  PAUSED,
  pause,
  recheck,
  removeDirectory,
  settled,
  setUp,
  whilePaused,
} from '../support/steps.ts';

// Everyday changes around a state that must neither destroy nor duplicate anything.

const cluster = useCluster({ provider: { args: ['--poll=1h'] } });
const scope = clusterScope;
const CREATED = { 'crossplane.io/external-create-succeeded': '2026-01-01T00:00:00Z' };

/**
 * Orphans a Workspace that has `a` and `b`, and brings it back as from a backup: paused, with a new UID and the
 * finalizer.
 */
async function restored(scope, moduleOf, { backend = false, annotations = {} } = {}) {
  const { tenant, ledger } = await setUp(cluster, scope);
  const config = await tenant.config(backend ? { configuration: tenant.kubernetesBackend() } : {});
  const options = { config, connectionSecret: false };
  const module = ledger.resource('a') + ledger.resource('b');
  const first = await tenant.workspace({ module }, { ...options, spec: tenant.orphanSpec });
  await first.ready();
  await deleted(first);
  const workspace = await tenant.workspace(
    { module: moduleOf(ledger) },
    { ...options, name: first.name, annotations: { ...CREATED, ...annotations, [PAUSED]: 'true' } },
  );
  await workspace.patch({ metadata: { finalizers: [FINALIZER] } });
  const resume = () => workspace.annotate({ [PAUSED]: null });
  return {
    tenant,
    ledger,
    workspace,
    resume,
    destroyed: () => ledger.entries.filter((entry) => entry[0] === '-').sort(),
  };
}

const onlyA = (ledger) => ledger.resource('a');

test.concurrent('deleting a refused object destroys nothing, though another finalizer has replaced its status', async () => {
  const { workspace, resume, destroyed } = await restored(scope, onlyA);
  await resume();
  expect(await blocked(workspace, 'StateConflict')).toContain('would delete or replace terraform_data.b');
  await workspace.patch({ metadata: { finalizers: [FINALIZER, 'example.org/other'] } });
  await workspace.delete();
  await held(workspace, 'WaitingForDependency');
  await workspace.patch({ metadata: { finalizers: [FINALIZER] } });
  await workspace.gone();
  expect(destroyed()).toEqual([]);
  expect(JSON.parse((await stored(cluster, workspace)).state()).resources).toHaveLength(2);
});

test.concurrent('nor though another error has replaced it', async () => {
  const { workspace, resume, destroyed } = await restored(namespacedScope, onlyA);
  await resume();
  await blocked(workspace, 'StateConflict');
  await workspace.update({ module: 'typo {' });
  await failing(workspace, 'ReconcileError');
  await deleted(workspace);
  expect(destroyed()).toEqual([]);
});

test.concurrent.for([
  ['an older spec destroys nothing', onlyA, []],
  ['its own spec destroys', (ledger) => ledger.resource('a') + ledger.resource('b'), ['-a', '-b']],
])('a restored object that is deleted before its first plan with %s', async ([, moduleOf, expected]) => {
  const { workspace, resume, destroyed } = await restored(namespacedScope, moduleOf);
  await workspace.delete();
  await resume();
  await workspace.gone();
  expect(destroyed()).toEqual(expected);
});

test.concurrent('an observer that is allowed to do more may not begin by deleting', async () => {
  const { tenant, ledger } = await setUp(cluster, namespacedScope);
  const first = await tenant.workspace(
    { module: ledger.resource('a') },
    { spec: tenant.orphanSpec, connectionSecret: false },
  );
  await first.ready();
  await deleted(first);
  const options = { name: first.name, connectionSecret: false, spec: { managementPolicies: ['Observe'] } };
  const observer = await tenant.workspace({ module: ledger.resource('b') }, options);
  await held(observer, 'Drifted');
  await observer.patch({ spec: { managementPolicies: ['*'] } });
  await blocked(observer, 'StateConflict');
  await deleted(observer);
  expect(ledger.entries).toEqual(['+a']);
});

test.concurrent.for(['resumed', 'changed again', 'deleted'])(
  'a forget on a paused Workspace from another provider holds the deletion when that is %s',
  async (then) => {
    const annotations = { [`${A}forget`]: 'one:terraform_data.b' };
    const { workspace, ledger, resume, destroyed } = await restored(namespacedScope, onlyA, {
      backend: true,
      annotations,
    });
    if (then === 'deleted') await workspace.delete();
    await resume();
    const { hold } = await held(workspace, 'AwaitingApproval');
    expect(hold.requests).toMatchObject([{ annotation: `${A}forget`, state: 'Refused' }]);
    await workspace.untilEvent('RequestRefused');
    if (then === 'changed again') {
      await workspace.update({ module: `${onlyA(ledger)}output "o" { value = 1 }` });
      expect((await held(workspace, 'AwaitingApproval')).message).toContain('forget was refused');
    }
    await workspace.annotate({ [`${A}forget`]: 'two:terraform_data.b' });
    await (then === 'deleted' ? workspace.gone() : settled(workspace));
    expect((await workspace.events()).map(({ reason }) => reason)).toContain('Forgotten');
    expect(destroyed()).toEqual(then === 'deleted' ? ['-a'] : []);
  },
);

describe('a change of backend with -migrate-state', () => {
  const initArgs = ['-migrate-state', '-force-copy'];
  const resourcesIn = async (tenant, name: string) => {
    const secret = (await tenant.stateSecrets()).find(({ metadata }) => metadata.name === `tfstate-${name}`);
    const state = secret && JSON.parse(gunzipSync(Buffer.from(secret.data.tfstate, 'base64')).toString());
    return state?.resources.map((resource) => resource.name);
  };

  // With runners, another config means another Pod, which has never seen the old backend.
  test.concurrent.skipIf(isInPods)("touches only the Workspace's own state", async () => {
    const { tenant, ledger } = await setUp(cluster, namespacedScope);
    const [old, next] = await Promise.all(
      ['old', 'new'].map((name) => tenant.config({ configuration: tenant.kubernetesBackend(name) })),
    );
    const one = await tenant.workspace({ module: ledger.resource('one'), initArgs }, { name: 'one', config: old });
    await one.ready();
    const two = await tenant.workspace({ module: ledger.resource('two'), initArgs }, { name: 'two', config: old });
    await two.ready();
    const providerConfigRef = tenant.configRef(next);
    await one.patch({
      spec: { providerConfigRef, forProvider: { module: ledger.resource('one') + ledger.resource('more') } },
    });
    await settled(one);
    expect(await resourcesIn(tenant, 'two-new')).toBeUndefined();
    await two.patch({ spec: { providerConfigRef } });
    await settled(two);
    expect([await resourcesIn(tenant, 'one-new'), await resourcesIn(tenant, 'two-new')]).toEqual([
      ['more', 'one'],
      ['two'],
    ]);
    expect(ledger.entries).toEqual(['+one', '+two', '+more']);
  });

  test.concurrent('can be asked for afterwards, and also brings an encrypted state with child modules back to be kept', async () => {
    const { tenant, ledger } = await setUp(cluster, namespacedScope);
    const source = cluster.tempDirectory();
    for (const name of ['root', 'child']) mkdirSync(join(source, name));
    writeFileSync(join(source, 'root', 'main.tf'), `${ENCRYPTION}module "m" { source = "../child" }`);
    writeFileSync(join(source, 'child', 'main.tf'), ledger.resource('a'));
    const config = await tenant.config();
    const forProvider = {
      source: 'Remote',
      module: source,
      entrypoint: 'root',
      varmap: { passphrase: 'correct horse battery' },
    };
    const workspace = await tenant.workspace(forProvider, { config });
    await workspace.ready();
    await config.patch({ spec: { configuration: tenant.kubernetesBackend() } });
    await workspace.untilEvent('StateMoved');
    await recheck(workspace);
    await config.patch({ spec: { configuration: null } });
    await blocked(workspace, 'StateMissing');
    await workspace.update({ initArgs });
    await settled(workspace);
    await loseDisk(workspace);
    await deleted(workspace);
    expect(ledger.entries).toEqual(['+a', '-a']);
  });
});

test.concurrent.for(['the same object', 'an object without status'])(
  'a store that is restored from an older backup stops %s',
  async (which) => {
    const { tenant, ledger } = await setUp(cluster, namespacedScope);
    const moduleOf = (count: number) => ledger.resource('a', `count = ${count}`);
    const options = { spec: tenant.orphanSpec, connectionSecret: false };
    let workspace = await tenant.workspace({ module: moduleOf(1) }, options);
    await workspace.ready();
    await pause(workspace);
    const backup = (await stored(cluster, workspace)).secrets;
    await workspace.patch({
      metadata: { annotations: { [PAUSED]: null } },
      spec: { forProvider: { module: moduleOf(3) } },
    });
    await settled(workspace);
    const restore = async () => {
      for (const { metadata } of (await stored(cluster, workspace)).secrets)
        await cluster.api.delete(`${STORE_PATH}/${metadata.name}`);
      for (const { metadata, ...rest } of backup)
        await cluster.api.create({
          ...rest,
          apiVersion: 'v1',
          kind: 'Secret',
          metadata: { ...metadata, resourceVersion: undefined },
        });
    };
    if (which === 'the same object') {
      await whilePaused(workspace, () => restore().then(() => removeDirectory(workspace)));
    } else {
      const { annotations } = (await workspace.get()).metadata;
      await deleted(workspace);
      await restore();
      workspace = await tenant.workspace({ module: moduleOf(3) }, { ...options, name: workspace.name, annotations });
    }
    const message = await blocked(workspace, 'StateMissing');
    expect(message).toMatch(/applied up to serial \d+ .* finds an older version of it/);
    expect(ledger.entries).toHaveLength(3);
    await workspace.annotate(requestIn(message));
    await settled(workspace);
    expect(ledger.entries).toHaveLength(5);
  },
);

test.concurrent.for(['deleted', 'overwritten'])('parts that are %s are stored again from disk', async (fate) => {
  const { tenant, ledger } = await setUp(cluster, namespacedScope);
  const module = `${ledger.resource('a')}output "s" {\n value = "hidden"\n sensitive = true\n}`;
  const workspace = await tenant.workspace({ module });
  await workspace.ready();
  await whilePaused(workspace, async () => {
    for (const { metadata, type, data } of (await stored(cluster, workspace)).secrets) {
      if (!data?.part) continue;
      await cluster.api.delete(`${STORE_PATH}/${metadata.name}`);
      const again = { apiVersion: 'v1', kind: 'Secret', metadata: { ...metadata, resourceVersion: undefined }, type };
      if (fate === 'overwritten') await cluster.api.create({ ...again, data: { part: 'AAAA' } });
    }
  });
  await workspace.untilEvent('StateRepaired');
  const reader = await tenant.workspace({
    module: 'variable "s" {}\noutput "n" { value = length(var.s) }',
    varsFrom: [{ workspaceRef: { name: workspace.name } }],
  });
  expect((await settled(reader)).outputs).toEqual({ n: 6 });
  await deleted(reader);
  await loseDisk(workspace);
  await deleted(workspace);
  expect(ledger.entries).toEqual(['+a', '-a']);
});

describe('unrecorded never lists what a saved state has', () => {
  const failure = (after: string) =>
    `resource "terraform_data" "z" {\n depends_on = [${after}]\n provisioner "local-exec" { command = "exit 1" }\n}`;

  test.concurrent('under a key that tofu quotes otherwise than JSON does', async () => {
    const { tenant } = await setUp(cluster, namespacedScope);
    const module = `resource "terraform_data" "a" { for_each = toset(["$\${x}", "a\\u00a0b"]) }\n${failure('terraform_data.a')}`;
    const workspace = await tenant.workspace({ module, maxApplyAttempts: 1 });
    expect((await failing(workspace, 'RetriesExhausted')).unrecorded).toBeUndefined();
  });

  test.concurrent('once an import has brought it in', async () => {
    const { tenant, ledger } = await setUp(cluster, namespacedScope);
    const slow = ledger.slowResource('slow', 'depends_on = [terraform_data.quick]');
    const workspace = await tenant.workspace({ module: ledger.resource('quick') + slow, onInterruptedApply: 'Hold' });
    await ledger.untilStarted('slow');
    const { id } = await eventually(async () => {
      const { journal } = (await stored(cluster, workspace)).record.run;
      expect(Object.keys(journal)).toHaveLength(2);
      return journal['terraform_data.quick'];
    });
    process.kill(workspace.calls('apply')[0].pid, 'SIGKILL');
    expect((await failing(workspace, 'Interrupted')).unrecorded).toHaveLength(2);
    const module = `resource "terraform_data" "renamed" {}\nimport {\n to = terraform_data.renamed\n id = "${id}"\n}`;
    await workspace.update({ module, onInterruptedApply: 'Resume' });
    await settled(workspace);
    expect((await recheck(workspace)).unrecorded).toEqual([{ address: 'terraform_data.slow' }]);
  });

  test.concurrent('while another external name hides that state', async () => {
    const { tenant, ledger } = await setUp(cluster, namespacedScope);
    const module = ledger.slowResource('a') + failure('terraform_data.a');
    const workspace = await tenant.workspace({ module, maxApplyAttempts: 1 });
    await ledger.untilStarted('a');
    await workspace.annotate({ [EXTERNAL_NAME]: 'mistake' });
    ledger.release('a');
    expect((await failing(workspace, 'StateMissing')).unrecorded).toBeUndefined();
    await workspace.annotate({ [EXTERNAL_NAME]: workspace.name });
    expect((await failing(workspace, 'RetriesExhausted')).unrecorded).toBeUndefined();
  });
});

test.concurrent('a lock that a provisioner meets does not give back the request to replace', async () => {
  const { tenant, ledger } = await setUp(cluster, namespacedScope);
  const script = join(ledger.directory, 'nested');
  writeFileSync(script, '');
  const provisioner = `provisioner "local-exec" { command = "sh ${script}" }`;
  const module = `${ledger.resource('db')}resource "terraform_data" "nested" {\n triggers_replace = terraform_data.db.id\n ${provisioner}\n}`;
  const workspace = await tenant.workspace({ module, maxApplyAttempts: 1 });
  await workspace.ready();
  writeFileSync(script, "printf 'Error acquiring the state lock\\nLock Info:\\n  ID: theirs\\n  Who: a@b\\n'; exit 1");
  await workspace.annotate({ [`${A}replace`]: '1:terraform_data.db' });
  expect((await failing(workspace, 'RetriesExhausted')).plan.resources).toEqual([
    { address: 'terraform_data.nested', action: 'replace' },
  ]);
  expect(ledger.entries).toEqual(['+db', '-db', '+db']);
});

test.concurrent('an object that is refused, deleted and restored again is refused again', async () => {
  const { tenant, ledger } = await setUp(cluster, namespacedScope);
  const options = {
    config: await tenant.config({ configuration: tenant.kubernetesBackend() }),
    connectionSecret: false,
  };
  const lost = await tenant.workspace({ module: ledger.resource('a') + ledger.resource('b') }, options);
  await lost.ready();
  await pause(lost);
  await lost.patch({ metadata: { finalizers: [] } });
  await deleted(lost);
  for (const _ of ['once', 'again']) {
    const workspace = await tenant.workspace(
      { module: onlyA(ledger) },
      { ...options, name: lost.name, annotations: CREATED },
    );
    await workspace.patch({ metadata: { finalizers: [FINALIZER] } });
    await blocked(workspace, 'StateConflict');
    await deleted(workspace);
  }
  expect(ledger.entries).toHaveLength(2);
});

test.concurrent('an object that has lost everything can be acknowledged through each of its guards', async () => {
  const { tenant, ledger } = await setUp(cluster, namespacedScope);
  const annotations = {
    ...CREATED,
    [`${A}last-state`]: '3 2026-01-01T00:00:00Z lost',
    [`${A}moved-from`]: 'long-gone',
  };
  const workspace = await tenant.workspace({ module: ledger.resource('a') }, { annotations });
  for (const problem of ['has been applied before', 'long-gone, which does not exist']) {
    await workspace.until(({ status }) => JSON.stringify(status ?? {}).includes(problem));
    await recheck(workspace);
    await workspace.annotate(requestIn(await blocked(workspace, 'StateMissing')));
  }
  await settled(workspace);
});
