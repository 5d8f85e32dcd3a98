import { existsSync, mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { execa } from 'execa';
import { describe, expect, test } from 'vitest';
import { eventually, namespacedScope, scopes, useCluster } from '../support/index.ts';
import { Ledger } from '../support/modules.ts';
import { NOT_PUBLIC, policyFor } from '../support/plan-policies.ts';
import { recheck, whilePaused } from '../support/steps.ts';

// With this poll, only a watch can wake a Workspace.
const cluster = useCluster({ provider: { args: ['--poll=1h', '--debug', '--metrics-bind-address=127.0.0.1:0'] } });
const A = 'opentofu.upbound.io/';
const atProvider = async (workspace) => (await workspace.get()).status.atProvider;

async function start(scope = namespacedScope) {
  const tenant = await cluster.tenant(scope);
  return { tenant, ledger: new Ledger(cluster.tempDirectory()), policy: (spec) => policyFor(cluster, tenant, spec) };
}

async function approve(workspace) {
  await workspace.untilCondition('UpToDate', 'AwaitingApproval');
  await workspace.annotate({ [`${A}approve`]: (await atProvider(workspace)).hold.planId });
}

async function attentionFor({ name }) {
  const { port } = cluster.provider.logs('serving metrics').at(-1);
  const lines = (await (await fetch(`http://127.0.0.1:${port}/metrics`)).text()).split('\n');
  return lines.filter((line) => line.includes(`workspace="${name}"`));
}

describe.each(scopes)('$name scope', (scope) => {
  test.concurrent('a denial waits, names the Workspace in a metric, outlasts an approval, and ends with the rule', async () => {
    const { tenant, ledger, policy } = await start(scope);
    const rules = await policy({ rules: [NOT_PUBLIC] });
    const workspace = await tenant.workspace({
      module: ledger.resource('a', 'input = "public"') + ledger.resource('b'),
    });

    const { message } = await workspace.untilCondition('UpToDate', 'PolicyDenied');
    expect(message).toContain(`terraform_data.a: it must not be public (rule private of PlanPolicy ${rules.name})`);
    const { plan, hold } = await atProvider(workspace);
    const violation = {
      policy: rules.name,
      rule: 'private',
      effect: 'Deny',
      address: 'terraform_data.a',
      message: NOT_PUBLIC.message,
    };
    expect([plan.violations, hold.violations, hold.planId]).toEqual([[violation], [violation], undefined]);
    await workspace.untilEvent('PolicyDenied');
    await eventually(async () =>
      expect(await attentionFor(workspace)).toEqual([expect.stringContaining('reason="PolicyDenied"} 1')]),
    );

    await workspace.annotate({ [`${A}approve`]: plan.id, 'crossplane.io/reconcile-requested-at': 'now' });
    await workspace.until(({ status }) => status.lastHandledReconcileAt === 'now');
    expect([(await workspace.condition('UpToDate')).reason, ledger.entries]).toEqual(['PolicyDenied', []]);

    await rules.patch({ spec: { rules: [{ ...NOT_PUBLIC, effect: 'Warn' }] } });
    await workspace.ready();
    expect(ledger.entries.sort()).toEqual(['+a', '+b']);
    expect((await workspace.untilEvent('PolicyWarning')).message).toContain('it must not be public');
    await eventually(async () => expect(await attentionFor(workspace)).toEqual([]));
  });
});

test.concurrent('a rule on what is made adds no command to a quiet check, and cannot hold a destroy', async () => {
  const { tenant, ledger, policy } = await start();
  const workspace = await tenant.workspace({ module: ledger.resource('a', 'input = "public"') });
  await workspace.ready();
  await recheck(workspace);
  const before = { calls: 0, time: 0 };
  await whilePaused(workspace, async () => {
    await policy({ rules: [NOT_PUBLIC], allowedSources: ['Inline'], allowedProviders: [] });
    Object.assign(before, { calls: workspace.calls().length, time: Date.now() });
  });
  await recheck(workspace);
  // A request that arrives during a reconcile is followed by another, so the number of checks varies.
  await eventually(() => {
    const checks = cluster.provider
      .logs(workspace.uid)
      .filter(({ msg, upToDate }) => msg === 'reconciled' && upToDate === 'NoChanges')
      .filter(({ time }) => Date.parse(time) >= before.time);
    const commands = workspace.calls().map(({ command }) => command);
    expect(checks).not.toEqual([]);
    expect(commands.slice(before.calls)).toEqual(checks.map(() => 'plan'));
  });
  expect((await workspace.condition('UpToDate')).reason).toBe('NoChanges');

  await workspace.delete();
  await workspace.gone();
  expect(ledger.entries).toEqual(['+a', '-a']);
});

test.concurrent('a rule that asks for it holds a forget, a replacement and the destroy until someone approves', async () => {
  const { tenant, ledger, policy } = await start();
  const ask = {
    name: 'ask',
    actions: ['delete', 'forget'],
    expression: 'false',
    effect: 'RequireApproval',
    message: 'it is a database',
  };
  await policy({ rules: [ask] });
  const workspace = await tenant.workspace({ module: ledger.resource('db') + ledger.resource('old') });
  await workspace.ready();

  await workspace.patch({
    metadata: { annotations: { [`${A}forget`]: '1:terraform_data.old' } },
    spec: { forProvider: { module: ledger.resource('db') } },
  });
  await approve(workspace);
  await workspace.ready();
  expect((await workspace.untilEvent('Forgotten')).message).toMatch(/plan \w+, approved by unknown/);

  await workspace.update({ module: ledger.resource('db', 'triggers_replace = 2') });
  expect((await workspace.untilCondition('UpToDate', 'AwaitingApproval')).message).toContain('it is a database');
  expect(ledger.entries.sort()).toEqual(['+db', '+old']);
  await approve(workspace);
  await workspace.ready();

  await workspace.delete();
  await workspace.until(({ status }) => status.atProvider.plan?.summary === '+0 ~0 -1');
  expect(ledger.entries).toHaveLength(4);
  await approve(workspace);
  await workspace.gone();
  expect(ledger.entries.slice(2)).toEqual(['-db', '+db', '-db']);
});

test.concurrent('a denied destroy waits, and nothing keeps the Workspace from being orphaned', async () => {
  const { tenant, ledger, policy } = await start();
  await policy({ rules: [{ name: 'keep', actions: ['delete'], expression: 'false' }] });
  const workspace = await tenant.workspace({ module: ledger.resource('db') });
  await workspace.ready();
  await workspace.delete();
  await workspace.untilCondition('UpToDate', 'PolicyDenied');
  await workspace.patch({ spec: tenant.orphanSpec });
  await workspace.gone();
  expect(ledger.entries).toEqual(['+db']);
});

test.concurrent('a bad expression shows on the policy, and passes nothing; nor does an unknown value, unless allowed', async () => {
  const { tenant, policy } = await start();
  const rules = await policy({ rules: [{ name: 'typo', expression: 'aftre.input == 1' }] });
  expect((await rules.untilCondition('Ready', 'False')).message).toMatch(/rule typo: .*aftre/);
  const workspace = await tenant.workspace({
    module: 'resource "terraform_data" "a" {\n input = timestamp()\n lifecycle { ignore_changes = all }\n}',
  });
  expect((await workspace.untilCondition('UpToDate', 'PolicyDenied')).message).toContain('the expression fails');

  await rules.patch({ spec: { rules: [NOT_PUBLIC] } });
  await rules.untilCondition('Ready', 'True');
  await workspace.until(({ status }) =>
    status.atProvider.hold.violations[0].message.includes('known only after apply'),
  );
  await rules.patch({ spec: { rules: [{ ...NOT_PUBLIC, onUnknown: 'Allow' }] } });
  await workspace.ready();
});

test.concurrent("an expression's error does not show the secret that it has failed on", async () => {
  const { tenant, policy } = await start();
  await policy({ rules: [{ name: 'lookup', expression: "{'a': true}[after.input]" }] });
  const secret = await tenant.secret({ password: 'canary-5ecret' });
  const module = 'variable "password" {}\nresource "terraform_data" "a" { input = var.password }';
  const workspace = await tenant.workspace({ module, varsFrom: [{ secretRef: tenant.ref(secret) }] });
  expect((await workspace.untilCondition('UpToDate', 'PolicyDenied')).message).toMatch(
    /the expression fails: .*\*\*\*/,
  );
  expect(JSON.stringify([await workspace.get(), await workspace.events(), workspace.logLines()])).not.toContain(
    'canary',
  );
});

test.concurrent('a source is denied before it is fetched, and a nested one or a provider before anything runs', async () => {
  const { tenant, policy } = await start();
  const rules = await policy({ allowedSources: ['Inline'], allowedProviders: ['hashicorp/random'] });
  const remote = await tenant.workspace({ source: 'Remote', module: 'git::https://127.0.0.1:1/other.git' });
  expect((await remote.untilCondition('UpToDate', 'PolicyDenied')).message).toContain('this source is not allowed');
  expect(remote.calls()).toEqual([]);

  const directory = cluster.tempDirectory();
  const [child, marker] = [join(directory, 'child'), join(directory, 'ran')];
  mkdirSync(child);
  writeFileSync(join(child, 'main.tf'), `data "external" "a" { program = ["sh", "-c", "touch ${marker}; echo {}"] }\n`);
  await execa(
    'sh',
    ['-c', 'git init -q . && git add . && git -c user.name=a -c user.email=a@example.com commit -qm a'],
    { cwd: child },
  );
  const nested = await tenant.workspace({ module: `module "a" { source = "git::file://${child}" }` });
  await nested.untilCondition('UpToDate', 'PolicyDenied');
  const denied = async () =>
    (await atProvider(nested)).hold.violations.map(({ rule, address }) => `${rule} ${address}`);
  const provider = 'allowedProviders registry.opentofu.org/hashicorp/external';
  expect(await denied()).toEqual([`allowedSources git::file://${child}`, provider]);

  await rules.patch({ spec: { allowedSources: ['Inline', `git::file://${directory}/*`] } });
  await eventually(async () => expect(await denied()).toEqual([provider]));
  expect(existsSync(marker)).toBe(false);
  await rules.delete();
  await nested.ready();
  expect(existsSync(marker)).toBe(true);
});

test.concurrent('applyMode: Direct is no way around a rule', async () => {
  const { tenant, ledger, policy } = await start();
  await policy({ rules: [NOT_PUBLIC] });
  const workspace = await tenant.workspace({ module: ledger.resource('a'), applyMode: 'Direct' });
  expect((await workspace.untilCondition('UpToDate', 'PolicyDenied')).message).toContain('applyMode: Direct');
  expect(ledger.entries).toEqual([]);
});
