import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { execa } from 'execa';
import fc from 'fast-check';
import { beforeAll, expect, test } from 'vitest';
import { examplePath } from '../examples/manifests.ts';
import { DATABASE_MODULE, DATABASE_SETTINGS } from '../support/database-module.ts';
import { conditionOf, eventually } from '../support/index.ts';
import { Ledger } from '../support/modules.ts';
import { installProvider, offer } from './generated-api.ts';
import { useInstallation } from './installation.ts';
import { findPrograms } from './programs.ts';
import { runOurs } from './provider-pod.ts';
import { composedWorkspace, isApplied } from './tofu-workspace.ts';
import { variableTypes } from './variable-types.ts';

const installation = useInstallation();
const { cluster } = installation;
const A = 'opentofu.upbound.io/';
// The garbage collector notices a new kind only every 30 s.
const collected = { timeoutMs: 120_000 };

beforeAll(async () => {
  // These objects change far more often than Crossplane lets a composite be reconciled.
  await installation.crossplane.startCore('--circuit-breaker-burst=10000');
  await installProvider(installation);
});

test('a team uses a generated API: defaults, a secret, a validation, an approval, a rename and orphaning', async () => {
  await runOurs(installation);
  const ledger = new Ledger(cluster.tempDirectory());
  const { cwd, apply } = await offer(installation, DATABASE_SETTINGS, DATABASE_MODULE + ledger.resource('a'));
  await execa(findPrograms('cli').cli, ['xpkg', 'build'], {
    cwd: join(cwd, 'out'),
    env: { HOME: cwd },
    extendEnv: false,
  });
  await cluster.kubectl(['create', 'secret', 'generic', 'login', '--from-literal=it=canary-5ecret']);
  const base = { sizeGb: 20, passwordSecretRef: { name: 'login', key: 'it' } };
  const inputsWith = async (fields) =>
    (await (await apply('orders', { ...base, ...fields })).until(isApplied)).status.outputs;

  const orders = await apply('orders', base);
  expect(await inputsWith({})).toEqual({
    seenInputs: '[20,true,{"by":"default"},{"keep_days":7,"on":null},12345678901234567890]',
  });
  const workspace = await composedWorkspace(installation, orders.workspace);
  expect((await workspace.connectionSecret()).admin_url).toBe('db://admin:canary-5ecret@db');
  expect(JSON.stringify([await orders.get(), await workspace.get()])).not.toContain('canary');
  expect((await cluster.kubectl(['get', 'databases'])).stdout).toMatch(
    /UP-TO-DATE.*READY.*\norders +NoChanges +True +True/,
  );
  expect((await inputsWith({ tags: { a: 'b' }, backup: { on: true } })).seenInputs).toContain(
    '{"a":"b"},{"keep_days":7,"on":true}',
  );
  expect((await inputsWith({ multiAz: false, tags: {}, backup: { keepDays: 0 } })).seenInputs).toContain(
    'false,{},{"keep_days":0,"on":null}',
  );

  await apply('orders', { ...base, sizeGb: 5 });
  await orders.until(({ status }) => status.message?.includes('A database needs 10 GiB or more.'));
  await apply('orders', { ...base, sizeGb: 30 });
  const { status } = await orders.until(({ status }) => status.upToDate === 'AwaitingApproval');
  await orders.annotate({ [`${A}approve`]: status.plan.id });
  await orders.until(isApplied);

  const spec = { ...base, sizeGb: 30, deletionPolicy: 'Orphan' };
  await orders.annotate({ [`${A}moved-to`]: 'database-payments' });
  await workspace.until(({ metadata }) => metadata.annotations[`${A}moved-to`] === 'database-payments');
  await orders.delete();
  const payments = await apply('payments', spec, { [`${A}moved-from`]: 'database-orders' });
  await payments.until(isApplied);
  await workspace.gone(collected);
  await apply('payments', { ...spec, multiAz: false });
  await payments.until(isApplied);
  const renamed = await composedWorkspace(installation, payments.workspace);
  expect((await renamed.get()).metadata.annotations['crossplane.io/external-name']).toBe('default.database-orders');

  const thief = await apply('thief', { ...base, externalName: 'other.database-orders' });
  await thief.until((each) => conditionOf(each, 'Synced')?.message?.includes('must lead to a state of this namespace'));
  await payments.delete();
  await renamed.gone(collected);
  expect(ledger.entries).toEqual(['+a']);
});

test('a new version of the module reaches a canary first', async () => {
  await runOurs(installation);
  const release = (version) =>
    offer(
      installation,
      'module: ./db\ngroup: a.example.org\nkind: App\nupdatePolicy: Manual\n',
      `output "version" { value = ${version} }`,
    );
  const versionOf = (version) => (each) => isApplied(each) && each.status.outputs.version === version;
  const { apply } = await release(1);
  const [canary, other] = [
    await apply('canary', { crossplane: { compositionUpdatePolicy: 'Automatic' } }),
    await apply('other', {}),
  ];
  for (const each of [canary, other]) await each.until(versionOf(1));

  await release(2);
  const { spec } = await canary.until(versionOf(2));
  expect((await other.get()).status.outputs.version).toBe(1);
  await other.patch({ spec: { crossplane: { compositionRevisionRef: spec.crossplane.compositionRevisionRef } } });
  await other.until(versionOf(2));

  await cluster.kubectl(['create', 'clusterrole', 'dev', '--verb=get,patch', '--resource=apps.a.example.org']);
  await cluster.kubectl(['create', 'clusterrolebinding', 'dev', '--clusterrole=dev', '--user=dev']);
  const input = readFileSync(examplePath('approval-policy.yaml'), 'utf8')
    .replaceAll('platform.example.org', 'a.example.org')
    .replaceAll('tofuworkspaces', 'apps');
  await cluster.kubectl(['apply', '-f', '-'], { input });
  const patchAsDev = (spec) =>
    cluster.kubectl([
      'patch',
      'app',
      'canary',
      '--as=dev',
      '--dry-run=server',
      '--type=merge',
      '-p',
      JSON.stringify({ spec }),
    ]);
  await eventually(() =>
    expect(patchAsDev({ crossplane: { compositionUpdatePolicy: 'Manual' } })).rejects.toThrow(
      'only those who may approve',
    ),
  );
  await patchAsDev({ deletionPolicy: 'Orphan' });
  await cluster.kubectl(['delete', '-f', '-'], { input });
});

test.each([1, 2, 3])(
  'each value that the schema takes reaches tofu as a var file would bring it (seed %i)',
  async (seed) => {
    await runOurs(installation);
    const types = fc.sample(variableTypes(3), { seed, numRuns: 60 });
    // In base64, so that no output has a character that Crossplane cannot write.
    const module = types
      .map(
        ({ hcl }, index) =>
          `variable "v_${index}" {\n type = ${hcl}\n default = null\n}\noutput "v${index}" { value = base64encode(jsonencode(var.v_${index})) }\n`,
      )
      .join('');
    const { cwd, tofu, apply } = await offer(
      installation,
      `module: ./db\ngroup: a.example.org\nkind: Seed${seed}\n`,
      module,
    );
    const decoded = (entries) =>
      Object.fromEntries(entries.map(([name, text]) => [name, Buffer.from(text, 'base64').toString()]));

    // One object all along, since a change of a value can go wrong where its first does not.
    for (const values of fc.sample(fc.tuple(...types.map((type) => fc.option(type.values, { freq: 8 }))), {
      seed,
      numRuns: 8,
    })) {
      const given = (side, prefix) =>
        Object.fromEntries(values.flatMap((value, index) => (value ? [[prefix + index, value[side]]] : [])));
      const composite = await apply('a', given('field', 'v'));
      writeFileSync(join(cwd, 'db/terraform.tfvars.json'), JSON.stringify(given('plain', 'v_')));
      await tofu(['-chdir=db', 'apply', '-auto-approve']);
      const expected = Object.entries(JSON.parse((await tofu(['-chdir=db', 'output', '-json'])).stdout));
      const { status } = await composite.until(isApplied);
      expect(decoded(Object.entries(status.outputs))).toEqual(
        decoded(expected.map(([name, { value }]) => [name, value])),
      );
    }
  },
);
