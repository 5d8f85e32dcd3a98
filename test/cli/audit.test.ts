import { beforeAll, expect, test } from 'vitest';
import { examplePath } from '../examples/manifests.ts';
import { eventually, namespacedScope, useCluster } from '../support/index.ts';
import { Ledger } from '../support/modules.ts';
import { Operator } from './operator.ts';

// Admission policies hold for the whole API server.
const cluster = useCluster({ provider: { args: ['--poll=1h'] }, ownApiServer: true, controllerManager: true });
const A = 'opentofu.upbound.io/';

beforeAll(() =>
  cluster.kubectl(['create', 'clusterrolebinding', 'leads', '--clusterrole=cluster-admin', '--user=lead']),
);

test('who approved is recorded, as verified once the example policy makes the name true', async () => {
  const operator = new Operator(cluster, namespacedScope, 'shop');
  const ledger = new Ledger(cluster.tempDirectory());
  const lastApply = async () => JSON.parse(await operator.kubectl('get', '-o', 'json')).status.atProvider.lastApply;
  const propose = async (...names) => {
    await operator.apply({ module: names.map((name) => ledger.resource(name)).join(''), requireApproval: 'Always' });
    return eventually(async () => {
      const { plan } = JSON.parse(await operator.tofu('status', '-o', 'json')).status.atProvider;
      expect(plan.resources).toEqual([{ action: 'create', address: `terraform_data.${names.at(-1)}` }]);
      return plan.id;
    });
  };
  operator.become('lead');

  const first = await propose('a');
  await operator.tofu('approve', '--yes');
  expect(await lastApply()).toMatchObject({ planId: first, approvedBy: 'lead', approvedByVerified: false });
  expect(await operator.tofu('status')).toMatch(/Approved by: +lead \(unverified\)/);

  // The name that is still on the object is not credited with an approval that someone else gives by hand.
  await operator.kubectl('annotate', '--overwrite', `${A}approve=${await propose('a', 'b')}`);
  await operator.until('NoChanges');
  expect(await lastApply()).toMatchObject({ approvedBy: 'unknown', approvedByVerified: false });

  await cluster.kubectl(['apply', '-f', examplePath('approval-policy.yaml')]);
  const third = await propose('a', 'b', 'c');
  await eventually(() =>
    expect(operator.kubectl('annotate', '--overwrite', '--dry-run=server', `${A}approve=${third}`)).rejects.toThrow(
      'your own name',
    ),
  );
  await operator.tofu('approve', '--yes');
  expect(await lastApply()).toMatchObject({ planId: third, approvedBy: 'lead', approvedByVerified: true });
  expect(await operator.tofu('history')).toMatch(
    new RegExp(`${third} +lead\n.* unknown \\(unverified\\)\n.*${first} +lead \\(unverified\\)`),
  );
  const events = (await cluster.api.list('/api/v1/namespaces/shop/events')).map(({ message }) => message);
  expect(events).toContainEqual(expect.stringMatching(new RegExp(`plan ${third}, approved by lead$`)));

  await operator.kubectl('delete', '--wait=false');
  await operator.until('AwaitingApproval');
  await operator.tofu('approve', '--yes');
  const logged = cluster.provider.logs('applying').filter(({ workspace }) => workspace === 'shop/shop');
  expect(logged.slice(2)).toMatchObject([
    { planId: third, approvedBy: 'lead', approvedByVerified: true },
    { approvedBy: 'lead', approvedByVerified: true },
  ]);
});

test('the example account for CI can make previews with the read-only config, and nothing else', async () => {
  const operator = new Operator(cluster, namespacedScope, 'shop');
  await operator.apply({ module: 'resource "terraform_data" "a" {}' });
  await operator.applySecret('aws-read-only', { credentials: '[default]' });
  await cluster.kubectl(['apply', '-f', examplePath('previews/ci.yaml')]);
  await operator.until('NoChanges');
  const { apiVersion, kind, spec } = JSON.parse(await operator.kubectl('get', '-o', 'json'));
  const manifest = (name) =>
    JSON.stringify({
      apiVersion,
      kind,
      metadata: { name, namespace: 'shop' },
      spec: { ...spec, forProvider: { source: 'Inline', module: '# nothing' } },
    });
  operator.become('system:serviceaccount:shop:tofu-ci');
  const diff = (...args) => operator.run(['diff', '-f', '-', ...args], { input: manifest('shop') });

  await eventually(async () => expect((await diff()).all).toContain('CI must use the read-only config'));
  expect(await diff('--config', 'ProviderConfig/read-only')).toMatchObject({
    exitCode: 1,
    stderr: '',
    stdout: expect.stringContaining('terraform_data.a will be destroyed'),
  });
  for (const args of [
    ['create', '-f', '-'],
    ['delete', '-n', 'shop', 'workspaces.opentofu.m.upbound.io/shop'],
  ])
    expect((await operator.run(args, { asKubectl: true, input: manifest('other') })).all).toContain(
      'CI may make and delete only previews',
    );
});
