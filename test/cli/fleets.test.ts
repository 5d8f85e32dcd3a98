import { describe, expect, test } from 'vitest';
import { clusterScope, eventually, namespacedScope, useCluster } from '../support/index.ts';
import { Ledger } from '../support/modules.ts';
import { policyFor } from '../support/plan-policies.ts';
import { Operator } from './operator.ts';

const cluster = useCluster({ provider: { args: ['--poll=1h'] } });

async function start(scope = namespacedScope) {
  const tenant = await cluster.tenant(scope);
  const operator = new Operator(cluster, scope, tenant.namespace);
  const tofu = (...args) => operator.run([...args, '-n', tenant.namespace]);
  return { tenant, operator, tofu, ledger: new Ledger(cluster.tempDirectory()) };
}

test.concurrent('a module is rolled out a few at a time, as it was shown, until one fails', async () => {
  const { tenant, operator, tofu, ledger } = await start();
  const labels = { fleet: tenant.namespace };
  const failing = 'provisioner "local-exec" { command = "echo no quota; false" }';
  const modules = [
    ledger.slowResource('a'),
    ledger.slowResource('b'),
    ledger.resource('c', failing),
    ledger.resource('d'),
  ];
  const fleet = [];
  for (const [index, module] of modules.entries())
    fleet.push(await tenant.workspace({ module, requireApproval: 'Always' }, { name: `w${index}`, labels }));
  for (const each of fleet) await each.untilCondition('UpToDate', 'AwaitingApproval');
  const selected = ['approve', '-A', '-l', `fleet=${tenant.namespace}`, '--parallel', '2'];

  const shown = await operator.run(selected);
  expect(shown).toMatchObject({
    exitCode: 1,
    stdout: expect.stringMatching(/terraform_data.a will be created.*terraform_data.d will be created/s),
  });
  const consentIn = ({ all }) => all.match(/add: (.*)/)[1].split(' ');
  await fleet[3].update({ module: ledger.resource('e') });
  await fleet[3].untilCondition('UpToDate', 'AwaitingApproval');
  const stale = await operator.run([...selected, ...consentIn(shown)]);
  expect(stale.all).toContain(`--plan does not have the plans that wait in ${tenant.namespace}/w3`);

  const rollout = operator.run([...selected, ...consentIn(await operator.run(selected))]);
  await Promise.all(['a', 'b'].map((name) => ledger.untilStarted(name)));
  const approvals = () =>
    Promise.all(fleet.map(async (each) => 'opentofu.upbound.io/approve' in (await each.get()).metadata.annotations));
  expect(await approvals()).toEqual([true, true, false, false]);
  ledger.release('a');
  await fleet[2].untilCondition('Synced', 'False');
  await fleet[2].untilCondition('UpToDate', 'AwaitingApproval');
  ledger.release('b');
  const { exitCode, all } = await rollout;
  expect(exitCode).toBe(1);
  expect(all).toMatch(
    /w0: applied \+1 ~0 -0.*w2: failed.*no quota.*1 of 4 failed: \S+w2. Stopped there, and left 1 as they were: \S+w3/s,
  );
  expect([await approvals(), ledger.entries]).toEqual([
    [true, true, true, false],
    ['+a', '+b'],
  ]);

  expect((await operator.run(selected)).stdout).toMatch(/w3 .*\n.*w2 .*its last apply failed/);
  await tofu('pause', 'w3');
  expect((await operator.run(selected)).stderr).toContain('w3 (paused)');

  expect((await tofu('list', '-o', 'wide')).stdout).toMatch(
    /REVISION +TOFU +RUNNER\n.*w0 +True +True +NoChanges +- +\w+ +- +1\.\d+\.\d+ +\S+/s,
  );
});

test.concurrent('several are paused, resumed and reconciled at once, and a bad selection changes none', async () => {
  const { tenant, tofu } = await start();
  const labels = { fleet: tenant.namespace };
  const make = (owner, options) => owner.workspace({ module: 'output "a" { value = 1 }' }, options);
  const fleet = [
    await make(tenant, { name: 'a', labels }),
    await make(tenant, { name: 'b', labels }),
    await make(tenant, { name: 'c' }),
  ];
  fleet.push(await make(await cluster.tenant(clusterScope), { labels }));
  for (const each of fleet) await each.ready();
  const paused = () =>
    Promise.all(fleet.map(async (each) => (await each.get()).metadata.annotations['crossplane.io/paused'] === 'true'));

  const failures = [
    [['a', 'absent'], 'no Workspace "absent"'],
    [['-l', 'fleet in (('], 'unable to parse requirement'],
    [['-l', ''], 'the selector is empty'],
    [['-l', 'fleet=other'], 'no Workspace matches fleet=other'],
    [['a', '-l', 'fleet'], 'not both'],
    [[], 'name a Workspace'],
  ];
  for (const [args, message] of failures)
    expect(await tofu('pause', ...args)).toMatchObject({ exitCode: 1, all: expect.stringContaining(message) });
  expect(await paused()).toEqual([false, false, false, false]);

  expect(await tofu('pause', '-l', `fleet=${tenant.namespace}`, '--wait')).toMatchObject({ exitCode: 0 });
  expect(await paused()).toEqual([true, true, false, false]);
  expect((await tofu('reconcile', 'a', 'c', '--wait')).stdout).toMatch(/a: is paused.*\n.*c: NoChanges/);
  expect((await tofu('resume', 'a', 'b', '--wait')).stdout.match(/: NoChanges/g)).toHaveLength(2);
  expect(await paused()).toEqual([false, false, false, false]);
});

describe.each(['kept', 'in a backend'])('with the state %s', (state) => {
  test.concurrent('an import obeys policies and approval, keeps its ID out of the status, and shows in state list', async () => {
    const { tenant, operator, tofu, ledger } = await start();
    const config = await tenant.config({ configuration: state === 'kept' ? '' : tenant.kubernetesBackend() });
    const name = `kept_${tenant.namespace}`;
    const workspace = await tenant.workspace({ module: ledger.resource('a') }, { name: 'db', config });
    await workspace.ready();
    expect((await tofu('state', 'list', 'db')).stdout).toBe('terraform_data.a');
    const declared = `resource "random_string" "${name}" { length = 12 }\noutput "is" { value = sha1(random_string.${name}.result) }\n`;
    await workspace.update({
      module: ledger.resource('a') + ledger.resource('b') + declared,
      requireApproval: 'Always',
    });
    await workspace.untilCondition('UpToDate', 'AwaitingApproval');

    expect((await tofu('import', 'db', 'module.a', 'x')).all).toContain('must be that of one resource');
    expect(await tofu('import', 'db', 'random_string.undeclared', 'x')).toMatchObject({
      exitCode: 1,
      all: expect.stringContaining('cannot import random_string.undeclared'),
    });
    expect((await tofu('status', 'db')).stdout).toMatch(/first withdraw this import:\s+kubectl annotate .*import-$/m);
    const refusal = await tofu('import', 'db', `random_string.${name}`, 'existing-id1');
    expect(refusal.all).toContain('the import of random_string.undeclared is not done');
    await cluster.kubectl(refusal.all.match(/kubectl (annotate .*)/)[1].split(' '));

    const policy = await policyFor(cluster, tenant, {
      rules: [{ name: 'none', actions: ['import'], expression: 'false' }],
    });
    expect((await tofu('import', 'db', `random_string.${name}`, 'existing-id1')).stdout).toContain(
      'A PlanPolicy denies it',
    );
    await policy.delete();
    await workspace.untilCondition('UpToDate', 'AwaitingApproval');
    expect((await tofu('approve', 'db', '--yes')).stdout).toContain('1 to import');
    await workspace.untilEvent('Imported');
    await workspace.until(({ status }) => status.atProvider.plan?.summary === '+1 ~0 -0');
    expect(ledger.entries).toEqual(['+a']);
    expect(JSON.stringify([(await workspace.get()).status, await workspace.events()])).not.toContain('existing-id1');

    await eventually(async () => {
      const { stdout } = await operator.run(['state', 'list', '-A', name]);
      expect(stdout.split(/\s+/)).toEqual([
        'NAMESPACE',
        'NAME',
        'ADDRESS',
        tenant.namespace,
        'db',
        `random_string.${name}`,
      ]);
    });
    expect(await tofu('state', 'list', 'db', 'aws_')).toMatchObject({ exitCode: 1 });
  });
});

test.concurrent('kubectl completes commands, options, names and addresses', async () => {
  const { tenant, operator } = await start();
  await (await tenant.workspace({ module: 'resource "terraform_data" "a" {}' }, { name: 'orders' })).ready();
  const complete = async (...words) => {
    const { stdout } = await operator.run(['__complete', 'tofu', ...words], { asKubectl: true });
    return stdout.split('\n').map((line) => line.split('\t')[0]);
  };
  expect(await complete('ap')).toEqual(['approve', ':4']);
  expect(await complete('state', 'l')).toEqual(['list', ':4']);
  expect(await complete('diff', '--fa')).toEqual(['--fail-on-denial', ':4']);
  expect(await complete('diff', '-o', '')).toEqual(['json', 'markdown', ':4']);
  expect(await complete('diff', '-f', '')).toEqual([':0']);
  expect(await complete('status', '-n', tenant.namespace)).toEqual([tenant.namespace, ':4']);
  expect(await complete('status', '-n', tenant.namespace, 'or')).toEqual(['orders', ':4']);
  expect(await complete('forget', `-n=${tenant.namespace}`, 'orders', '')).toEqual(['terraform_data.a', ':4']);
  expect(await complete('status', '--context', 'absent', '')).toEqual([':4']);
});

test.concurrent('an import is not overwritten, replaces nothing unasked, and lets no new object past the guards', async () => {
  const { tenant, tofu, ledger } = await start();
  const config = await tenant.config({ configuration: tenant.kubernetesBackend() });
  const module = ledger.resource('a');
  const workspace = await tenant.workspace(
    { module },
    { name: 'db', config, spec: tenant.orphanSpec, connectionSecret: false },
  );
  await workspace.ready();
  await tofu('pause', 'db', '--wait');
  await workspace.update({ module: `${module}resource "random_string" "s" { length = 5 }` });
  expect(await tofu('import', 'db', 'random_string.s', 'longer-than-five')).toMatchObject({ exitCode: 0 });
  expect((await tofu('import', 'db', 'random_string.t', 'x')).all).toContain(
    'the import of random_string.s is not done',
  );
  expect((await tofu('resume', 'db', '--wait')).all).toContain('the plan deletes or replaces random_string.s');
  await workspace.delete();
  await workspace.gone();

  const annotations = { 'opentofu.upbound.io/import': '2:random_string.s=abcde' };
  const stranger = await tenant.workspace(
    { module: 'resource "random_string" "s" { length = 5 }' },
    { name: 'db', config, annotations, connectionSecret: false },
  );
  expect((await stranger.untilCondition('UpToDate', 'StateConflict')).message).toContain(
    'with an import to come first',
  );
  expect(ledger.entries).toEqual(['+a']);
});

test.concurrent('a forget that a policy holds is approved like a plan', async () => {
  const { tenant, tofu, ledger } = await start();
  await policyFor(cluster, tenant, {
    rules: [{ name: 'ask', actions: ['forget'], expression: 'false', effect: 'RequireApproval' }],
  });
  const workspace = await tenant.workspace({ module: ledger.resource('a') }, { name: 'db' });
  await workspace.ready();
  expect((await tofu('forget', 'db', 'terraform_data.a')).all).toContain('a policy asks for approval');
  expect(await tofu('approve', 'db', '--yes')).toMatchObject({ exitCode: 0 });
});
