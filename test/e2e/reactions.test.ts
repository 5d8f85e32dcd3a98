import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { eventually, namespacedScope, pins, scopes, useCluster } from '../support/index.ts';
import { echo, Ledger } from '../support/modules.ts';

const cluster = useCluster({ provider: { args: ['--poll=1h'] } });
const scope = namespacedScope;

describe.each(scopes)('$name scope', (scope) => {
  test.concurrent('a change to anything referred to starts a run', async () => {
    const tenant = await cluster.tenant(scope);
    const [ownSecret, configSecret] = [await tenant.secret({ k: 'a = "0"' }), await tenant.secret({ k: '0' })];
    const [ownMap, configMap] = [await tenant.configMap({ k: '0' }), await tenant.configMap({ k: '0' })];
    const module = await tenant.configMap({
      'main.tf': `${echo('a', 'b', 'c', 'd')}output "e" { value = "\${file("cred")}\${file("f")}" }`,
      f: '0',
    });
    const kind = scope.configKinds.at(-1);
    const env = (d: string) => [
      { name: 'TF_VAR_b', value: 'overridden by the Workspace' },
      { name: 'TF_VAR_c', configMapKeyRef: { namespace: tenant.namespace, name: configMap.name, key: 'k' } },
      { name: 'TF_VAR_d', value: d },
    ];
    const config = await tenant.config(
      { env: env('0'), credentials: [tenant.credential('cred', configSecret, 'k')] },
      { kind },
    );
    const forProvider = {
      source: 'ConfigMap',
      module: scope.namespaced ? module.name : `${tenant.namespace}/${module.name}`,
      varFiles: [{ source: 'SecretKey', secretKeyRef: tenant.keyRef(ownSecret, 'k') }],
      env: [{ name: 'TF_VAR_b', configMapKeyRef: tenant.keyRef(ownMap, 'k') }],
    };
    const workspace = await tenant.workspace(forProvider, { config });
    await workspace.ready();
    expect(await workspace.outputs()).toEqual({ a: '0', b: '0', c: '0', d: '0', e: '00' });
    for (const [object, patch, output] of [
      [ownSecret, { stringData: { k: 'a = "1"' } }, { a: '1' }],
      [ownMap, { data: { k: '1' } }, { b: '1' }],
      [configMap, { data: { k: '1' } }, { c: '1' }],
      [config, { spec: { env: env('1') } }, { d: '1' }],
      [configSecret, { stringData: { k: '1' } }, { e: '10' }],
      [module, { data: { f: '1' } }, { e: '11' }],
    ]) {
      // Otherwise the check that follows each apply would find the change anyway.
      await eventually(() =>
        expect(
          workspace
            .calls()
            .filter(({ command }) => command !== 'show')
            .slice(-2)
            .map(({ command }) => command),
        ).toEqual(['apply', 'plan']),
      );
      await object.patch(patch);
      await eventually(async () => expect(await workspace.outputs()).toMatchObject(output));
    }
  });

  test.concurrent('a deleted connection Secret comes back, and a request to reconcile is answered', async () => {
    const tenant = await cluster.tenant(scope);
    const workspace = await tenant.workspace({ module: 'output "a" { value = "b" }' });
    await workspace.ready();
    await workspace.annotate({ 'crossplane.io/reconcile-requested-at': 'now' });
    await workspace.until(({ status }) => status?.lastHandledReconcileAt === 'now');
    await workspace.untilEvent('ReconcileRequestHandled');
    await cluster.api.delete(`/api/v1/namespaces/${tenant.namespace}/secrets/${workspace.name}`);
    await eventually(async () => expect(await workspace.connectionSecret()).toEqual({ a: 'b' }));
  });
});

test.concurrent('crossplane.io/poll-interval replaces --poll, unless it is invalid', async () => {
  const tenant = await cluster.tenant(scope);
  const polledEvery = (interval: string) =>
    tenant.workspace({ module: '' }, { annotations: { 'crossplane.io/poll-interval': interval } });
  const [often, invalid] = [await polledEvery('1s'), await polledEvery('-1s')];
  await invalid.ready();
  await often.morePlans(3);
  expect(invalid.calls('plan').length).toBeLessThan(3);
});

test.concurrent('tofuVersion picks a binary, and required_version does without it', async () => {
  const tenant = await cluster.tenant(scope);
  const ledger = new Ledger(cluster.tempDirectory());
  const workspace = await tenant.workspace({
    module: ledger.resource('a') + echo('v'),
    varmap: { v: 1 },
    tofuVersion: '1.9',
  });
  const version = async () => (await workspace.ready()).status?.atProvider?.tofuVersion;
  expect(await version()).toBe('1.9.1');
  await workspace.update({ tofuVersion: '>= 2' });
  expect(await workspace.failure()).toContain(
    `no installed tofu fits ">= 2"; installed are ${pins.tofu.version}, 1.9.1`,
  );
  await workspace.update({ tofuVersion: null });
  expect(await version()).toBe(pins.tofu.version);
  const requiring = (constraint: string) =>
    `${ledger.resource('a')}terraform {\n required_version = "${constraint}"\n}`;
  await workspace.update({ module: requiring('~> 1.8.0') });
  expect(await workspace.failure()).toMatch(
    /(Unsupported OpenTofu Core version|required_version).*main\.tf.* Installed are [\d.]+, 1.9.1.$/,
  );
  await workspace.update({ module: requiring('< 1.10') });
  expect(await version()).toBe('1.9.1');
  await workspace.delete();
  await workspace.gone();
  expect(ledger.entries).toEqual(['+a', '-a']);
});

test.concurrent('tofu 1.9 gets the variables that decrypt a saved plan', async () => {
  const module = `variable "one" {}\nvariable "two" {}\noutput "o" { value = 1 }
    terraform {
      encryption {
        key_provider "pbkdf2" "k" {
          passphrase = "\${var.one}\${var.two}"
          iterations = 200000
        }
        method "aes_gcm" "m" { keys = key_provider.pbkdf2.k }
        plan { method = method.aes_gcm.m }
      }
    }`;
  const variables = { vars: [{ key: 'one', value: 'correct horse' }], varmap: { two: 'battery staple' } };
  const workspace = await (await cluster.tenant(namespacedScope)).workspace({
    module,
    ...variables,
    tofuVersion: '1.9.1',
  });
  await workspace.ready();
  expect(await workspace.outputs()).toEqual({ o: 1 });
});

test.concurrent('a raised provider constraint moves our lock file, and a supplied one is obeyed', async () => {
  const tenant = await cluster.tenant(namespacedScope);
  const requiring = (version: string) => `terraform {\n required_providers { random = { version = "${version}" } }\n}`;
  const workspace = await tenant.workspace({ module: requiring('3.6.3') });
  await workspace.ready();
  const lockFile = () => readFileSync(join(workspace.directory, '.terraform.lock.hcl'), 'utf8');
  const module = await tenant.configMap({ 'main.tf': requiring('>= 3.7'), '.terraform.lock.hcl': lockFile() });
  await workspace.update({ module: requiring('>= 3.7') });
  await workspace.ready();
  expect(lockFile()).toContain('"3.7.2"');
  await workspace.update({ source: 'ConfigMap', module: module.name });
  expect(await workspace.failure()).toContain('3.6.3 does not match configured version constraint');
});

test.concurrent('a ConfigMap module must have configuration, and be in reach', async () => {
  const tenant = await cluster.tenant(namespacedScope);
  const workspace = await tenant.workspace({
    source: 'ConfigMap',
    module: (await tenant.configMap({ README: '' })).name,
  });
  expect(await workspace.failure()).toContain('has no .tf or .tofu key');
  await workspace.update({ module: 'kube-system/module' });
  expect(await workspace.failure()).toContain('cannot read a ConfigMap in kube-system');
});
