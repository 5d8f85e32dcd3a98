import { readdirSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { type Fields, namespacedScope, scopes, type Tenant, useCluster } from '../support/index.ts';
import { echo, Ledger, vars } from '../support/modules.ts';

const cluster = useCluster({ provider: { args: ['--debug'] } });
const scope = namespacedScope;

const secretFile = (secretKeyRef?: Fields, format = 'HCL') => ({
  varFiles: [{ source: 'SecretKey', format, secretKeyRef }],
});
const hugeOutput = (sensitive: boolean) =>
  `output "small" { value = 1 }\noutput "huge" {\n value = format("%1100000s", "")\n sensitive = ${sensitive}\n}`;

const badSpecs: [string, (tenant: Tenant) => Promise<Fields> | Fields, RegExp][] = [
  [
    'broken HCL',
    () => ({ module: '\nlocals {\n a = \n}' }),
    /^connect failed: cannot initialize tofu configuration: OpenTofu encountered an error\. Summary: Invalid expression \(main\.tf line 3\): Expected the start/,
  ],
  [
    'two errors',
    () => ({ module: 'output "a" { value = var.x }\noutput "b" { value = local.y }' }),
    /^observe failed: .*undeclared input variable \(main\.tf line 1\).* Also: .*undeclared local value \(main\.tf line 2\)/,
  ],
  [
    'a missing Secret',
    (tenant) => secretFile(tenant.keyRef({ name: 'nope' }, 'k')),
    /varFiles\[0\]: Secret \w+\/nope not found$/,
  ],
  [
    'a missing key',
    async (tenant) => secretFile(tenant.keyRef(await tenant.secret({ a: '' }), 'k')),
    /has no key "k"$/,
  ],
  ['a missing reference', () => secretFile(), /source is SecretKey, but secretKeyRef is not set$/],
  [
    'a name that is a path',
    (tenant) => secretFile(tenant.keyRef({ name: '../x' }, 'k')),
    /"\.\.\/x" is not a valid name/,
  ],
  [
    'a missing ConfigMap for env',
    (tenant) => ({ env: [{ name: 'A', configMapKeyRef: tenant.keyRef({ name: 'nope' }, 'k') }] }),
    /env A: ConfigMap \w+\/nope not found$/,
  ],
  ['TF_WORKSPACE in env', () => ({ env: [{ name: 'TF_WORKSPACE', value: 'x' }] }), /crossplane\.io\/external-name/],
  [
    'an entrypoint outside',
    () => ({ entrypoint: 'a/../../b' }),
    /"a\/\.\.\/\.\.\/b" leads outside the module's directory$/,
  ],
  ['an unknown argument', () => ({ planArgs: ['-bogus'] }), /flag provided but not defined: -bogus/],
  [
    'a variable too long for a command',
    () => ({ vars: vars({ v: 'x'.repeat(131_072) }) }),
    /argument -var=v is longer than/,
  ],
  ['an output too large for status', () => ({ module: hugeOutput(false) }), /for the status; the largest is "huge"$/],
  [
    'an output too large for a Secret',
    () => ({ module: hugeOutput(true) }),
    /that a Secret holds; the largest is "huge"$/,
  ],
  [
    'an output that is no Secret key',
    () => ({ module: 'output "größe" { value = 1 }' }),
    /"größe" cannot be a Secret key/,
  ],
];

describe.each(scopes)('$name scope', (scope) => {
  test.concurrent('the longest name works, and one that the backend refuses is reported as it is', async () => {
    const tenant = await cluster.tenant(scope);
    const ledger = new Ledger(cluster.tempDirectory());
    const long = (label: string) => `${tenant.namespace}.${label}-`.padEnd(253, 'x');
    const config = await tenant.config({}, { name: long('config') });
    const module = `${ledger.resource('a')}output "name" { value = terraform.workspace }`;
    const workspace = await tenant.workspace({ module }, { name: long('local'), config });
    await workspace.ready();
    expect(await workspace.outputs()).toEqual({ name: long('local') });
    await config.until(({ status }) => status?.users === 1);
    await workspace.untilEvent('CreatedExternalResource');
    await workspace.delete();
    await workspace.gone();

    const backend = await tenant.config({ configuration: tenant.kubernetesBackend() });
    const refused = await tenant.workspace({ module }, { name: long('remote'), config: backend });
    expect(await refused.failure()).toContain(`"${long('remote')}" is refused as a workspace name`);
    const annotations = { 'crossplane.io/external-name': '../up' };
    expect(await (await tenant.workspace({ module }, { annotations })).failure()).toContain(
      '"../up" is refused as a workspace name',
    );
    expect(ledger.entries).toEqual(['+a', '-a']);
  });
});

test.concurrent.each(badSpecs)('%s is named, and a corrected spec recovers', async (_, spec, expected) => {
  const tenant = await cluster.tenant(scope);
  const bad = await spec(tenant);
  const workspace = await tenant.workspace({ module: '', ...bad });
  expect(await workspace.failure()).toMatch(expected);
  expect((await workspace.condition('Ready'))?.status).not.toBe('True');
  await workspace.update({ ...Object.fromEntries(Object.keys(bad).map((field) => [field, null])), module: '' });
  await workspace.ready();
});

test.concurrent('a missing config is named, and the Workspace can be deleted freely', async () => {
  const workspace = await (await cluster.tenant(scope)).workspace({ module: '' }, { config: { name: 'nope' } });
  expect(await workspace.failure()).toMatch(
    /^connect failed: cannot get provider config: ProviderConfig (\w+\/)?nope not found$/,
  );
  expect((await workspace.untilEvent('CannotConnectToProvider')).type).toBe('Warning');
  expect((await workspace.get()).metadata.finalizers).toBeUndefined();
});

test.concurrent('an entrypoint that leaves by a symbolic link writes nothing there', async () => {
  const workspace = await (await cluster.tenant(scope)).workspace({ module: '' });
  await workspace.ready();
  const outside = cluster.tempDirectory();
  symlinkSync(outside, join(workspace.directory, 'link'));
  await workspace.update({ entrypoint: 'link/deeper' });
  expect(await workspace.failure()).toContain('leads outside');
  expect(readdirSync(outside)).toEqual([]);
});

test.concurrent('a failure is bounded, the same on each retry, and has no secret', async () => {
  const tenant = await cluster.tenant(scope);
  const secret = await tenant.secret({ json: '{"a": "canary-in-file", "n": 1}', env: 'canary-in-env' });
  const fail = (name: string) => `resource "terraform_data" "${name}" {
      provisioner "local-exec" { command = "seq 5000; echo \${var.a} \${base64encode(var.a)} $TOKEN; date -u +%FT%T.%NZ; exit 1" }
    }\n`;
  const workspace = await tenant.workspace({
    module: `variable "a" {}\n${fail('x')}${fail('y')}`,
    env: [{ name: 'TOKEN', secretKeyRef: tenant.keyRef(secret, 'env') }],
    enableTofuCLILogging: true,
    ...secretFile(tenant.keyRef(secret, 'json'), 'JSON'),
  });
  const message = await workspace.failure();
  expect(message).toMatch(
    /^(create|update) failed: .*local-exec provisioner error \(terraform_data\.x, main\.tf line 3\).*5000 \*\*\* \*\*\*=* \*\*\*/,
  );
  expect(message.length).toBeLessThan(2500);
  await workspace.untilCondition('UpToDate', 'ApplyFailed');
  expect(await workspace.condition('Ready')).toMatchObject({ status: 'False', reason: 'Creating' });
  await workspace.untilEvent('CannotUpdateExternalResource');
  expect(await workspace.failure()).toBe(message.replace('create', 'update'));
  const published = JSON.stringify([
    (await workspace.get()).status,
    await workspace.events(),
    workspace.logLines(),
    workspace.calls(),
  ]);
  expect(published).not.toMatch(/canary|Y2FuYXJ5/);
});

test.concurrent('neither a sensitive output nor a resource ID shows in an error', async () => {
  const output = 'output "p" {\n value = "canary-output"\n sensitive = true\n}\n';
  const failing =
    'resource "terraform_data" "a" {\n provisioner "local-exec" { command = "false canary-output ${self.id}" }\n}';
  const workspace = await (await cluster.tenant(scope)).workspace({
    module: output + failing,
    enableTofuCLILogging: true,
  });
  expect(await workspace.failure()).toContain("Error running command 'false *** ***'");
  await workspace.update({ module: `${output}locals { n = tonumber("canary-output") }` });
  expect(await workspace.failure()).toContain('cannot convert "***" to number');
});

test.concurrent('an error in a Secret var file does not quote it', async () => {
  const tenant = await cluster.tenant(scope);
  const secret = await tenant.secret({ json: '{"a": "canary-one", "n": "canary-two"}' });
  const module = `${echo('a')}variable "n" { type = number }`;
  const workspace = await tenant.workspace({ module, ...secretFile(tenant.keyRef(secret, 'json'), 'JSON') });
  const message = await workspace.failure();
  expect(message).toContain('a number is required');
  expect(message + workspace.logLines().join()).not.toContain('canary');
});
