import { writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { execa } from 'execa';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { Sandbox } from '../../src/dev/cluster/sandbox.ts';
import { ensureTools, providerExecutable } from '../support/index.ts';

const sandbox = new Sandbox();
const cwd = sandbox.makeDirectory('module');
const env = { HOME: cwd };
afterAll(() => sandbox.dispose());

beforeAll(async () => {
  const { tofu } = await ensureTools(['tofu']);
  writeFileSync(join(cwd, 'main.tf'), 'resource "terraform_data" "a" { input = "public" }\n');
  await execa('ln', ['-s', tofu, 'tofu'], { cwd });
  env.PATH = cwd;
  await execa(tofu, ['plan', '-out=plan'], { cwd });
  const { stdout } = await execa(tofu, ['show', '-json', 'plan'], { cwd });
  writeFileSync(join(cwd, 'plan.json'), stdout);
  // As PowerShell redirects it.
  writeFileSync(join(cwd, 'utf16.json'), `\ufeff${stdout}\r\n`, 'utf16le');
});

function tryPolicy(spec, ...args) {
  const input = JSON.stringify({
    apiVersion: 'opentofu.m.upbound.io/v1beta1',
    kind: 'PlanPolicy',
    metadata: { name: 'p' },
    spec,
  });
  const plugin = join(dirname(providerExecutable()), 'kubectl-tofu.js');
  return execa(process.execPath, [plugin, 'policy', 'test', '-f', '-', ...args], {
    cwd,
    env,
    input,
    extendEnv: false,
    all: true,
    reject: false,
  });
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
