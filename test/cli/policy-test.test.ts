import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, expect, test } from 'vitest';
import { Sandbox } from '../../src/dev/cluster/sandbox.ts';
import { pluginWithoutCluster } from '../support/plugin.ts';

const sandbox = new Sandbox();
afterAll(() => sandbox.dispose());
const { cwd, run, tofu } = await pluginWithoutCluster(sandbox);

writeFileSync(join(cwd, 'main.tf'), 'resource "terraform_data" "a" { input = "public" }\n');
await tofu(['plan', '-out=plan']);
const { stdout } = await tofu(['show', '-json', 'plan']);
writeFileSync(join(cwd, 'plan.json'), stdout);
// As PowerShell redirects it.
writeFileSync(join(cwd, 'utf16.json'), `\ufeff${stdout}\r\n`, 'utf16le');

function tryPolicy(spec, ...args) {
  const policy = { apiVersion: 'opentofu.m.upbound.io/v1beta1', kind: 'PlanPolicy', metadata: { name: 'p' }, spec };
  return run(['policy', 'test', '-f', '-', ...args], { input: JSON.stringify(policy) });
}

const rule = (fields) => ({
  rules: [{ name: 'r', expression: "after.input != 'public'", message: 'keep it private', ...fields }],
});

test.each([
  [rule(), ['plan.json'], 1, 'Deny: terraform_data.a: keep it private (rule r of PlanPolicy p)'],
  [rule(), ['plan'], 1, 'Deny: terraform_data.a'],
  [rule(), ['utf16.json'], 1, 'Deny: terraform_data.a'],
  [rule({ effect: 'Warn' }), ['plan.json'], 0, 'Warn: terraform_data.a'],
  [rule({ resourceTypes: ['terraform_date'] }), ['plan.json'], 0, 'looks at no change in this plan'],
  [
    rule({ expression: "workspace.namespace + workspace.labels.a == 'shopb'" }),
    ['plan.json', '-n', 'shop', '--label', 'a=b'],
    0,
    'nothing against',
  ],
  [rule({ expression: 'after.input ==' }), ['plan.json'], 2, 'PlanPolicy p in standard input: rule r: '],
  [rule({ efect: 'Warn' }), ['plan.json'], 2, 'there is no field spec.rules.0.efect'],
  [rule({ effect: 'warn' }), ['plan.json'], 2, 'spec.rules.0.effect: '],
  [rule(), ['main.tf'], 2, 'main.tf is no plan'],
])('with no cluster, %j on %j exits with %i', async (spec, args, exitCode, text) => {
  expect(await tryPolicy(spec, ...args)).toMatchObject({ exitCode, all: expect.stringContaining(text) });
});
