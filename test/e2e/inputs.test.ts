import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { describe, expect, test } from 'vitest';
import { clusterScope, ensureTools, isInPods, scopes, useCluster } from '../support/index.ts';
import { echo, Ledger, vars } from '../support/modules.ts';

const cluster = useCluster({ provider: { env: { FROM_POD: 'pod value', TF_WORKSPACE: 'stray', TF_VAR_pod: 'pod' } } });
const scope = clusterScope;

describe.each(scopes)('$name scope', (scope) => {
  test.concurrent('env takes a value, else a ConfigMap, else a Secret; text stays text', async () => {
    const tenant = await cluster.tenant(scope);
    const configMapKeyRef = tenant.keyRef(await tenant.configMap({ k: 'map' }), 'k');
    const secretKeyRef = tenant.keyRef(await tenant.secret({ k: 'secret\n' }), 'k');
    const odd = `$(touch x) \`id\` \${a} "q" 'é' = 日本\n-var=z`;
    const workspace = await tenant.workspace({
      module: `${echo('a', 'b', 'c', 'd', 'odd', 'empty')}variable "list" { type = list(number) }\noutput "list" { value = var.list }`,
      vars: vars({ odd, empty: '', list: '[1, 2]' }),
      env: [
        { name: 'TF_VAR_a', value: 'value', configMapKeyRef, secretKeyRef },
        { name: 'TF_VAR_b', value: '', configMapKeyRef, secretKeyRef },
        { name: 'TF_VAR_c', secretKeyRef },
        { name: 'TF_VAR_d' },
      ],
    });
    await workspace.ready();
    expect(await workspace.outputs()).toEqual({
      a: 'value',
      b: 'map',
      c: 'secret\n',
      d: '',
      odd,
      empty: '',
      list: [1, 2],
    });
  });

  test.concurrent.each(scope.configKinds)('a %s gives credentials from all four sources', async (kind) => {
    const tenant = await cluster.tenant(scope);
    const path = join(cluster.tempDirectory(), 'token');
    writeFileSync(path, 'file value');
    const secret = await tenant.secret({ k: Buffer.from([0xff, 0xfe, 0, 1]) });
    // A namespaced config reads its own namespace, whatever it names.
    const namespace = scope.namespaced && kind === 'ProviderConfig' ? 'kube-system' : tenant.namespace;
    const credentials = [
      { filename: '../../secret', source: 'Secret', secretRef: { namespace, name: secret.name, key: 'k' } },
      { filename: 'env', source: 'Environment', env: { name: 'FROM_POD' } },
      { filename: 'unset', source: 'Environment', env: { name: 'NOT_SET' } },
      { filename: 'fs', source: 'Filesystem', fs: { path } },
      { filename: 'none', source: 'None' },
    ];
    const configuration =
      'output "files" { value = [filebase64("secret"), file("env"), file("unset"), file("fs"), file("none")] }';
    const config = await tenant.config({ credentials, configuration }, { kind });
    const workspace = await tenant.workspace({ module: '' }, { config });
    await workspace.ready();
    expect(await workspace.outputs()).toEqual({ files: ['//4AAQ==', 'pod value', '', 'file value', ''] });
  });
});

test.concurrent('an inline var file keeps digits, empty maps and templates as they are', async () => {
  const tenant = await cluster.tenant(clusterScope);
  const content = '{"a":[12345678901234567890,{},"${b}"]}';
  const module = 'variable "a" {}\noutput "a" { value = jsonencode({ a = var.a }) }';
  const workspace = await tenant.workspace({ module, varFiles: [{ source: 'Inline', format: 'JSON', content }] });
  await workspace.ready();
  expect(await workspace.outputs()).toEqual({ a: content });
  await workspace.update({ varFiles: [{ source: 'Inline' }] });
  expect(await workspace.failure()).toMatch(/varFiles\[0\].*content/);
});

test.concurrent('variables have the precedence of the original', async () => {
  const tenant = await cluster.tenant(scope);
  const names = ['pod', 'env', 'auto', 'vars', 'first', 'second', 'varmap', 'args'];
  const from = (source: string) => Object.fromEntries(names.slice(names.indexOf(source)).map((name) => [name, source]));
  const hcl = (source: string) =>
    Object.entries(from(source))
      .map(([name, value]) => `${name} = "${value}"\n`)
      .join('');
  const secret = await tenant.secret({ auto: hcl('auto'), second: JSON.stringify(from('second')) });
  const map = await tenant.configMap({ first: hcl('first') });
  const config = await tenant.config({ credentials: [tenant.credential('terraform.tfvars', secret, 'auto')] });
  const forProvider = {
    module: echo(...names),
    env: Object.entries(from('env')).map(([name, value]) => ({ name: `TF_VAR_${name}`, value })),
    vars: vars(from('vars')),
    varFiles: [
      { source: 'ConfigMapKey', configMapKeyRef: tenant.keyRef(map, 'first') },
      { source: 'SecretKey', format: 'JSON', secretKeyRef: tenant.keyRef(secret, 'second') },
    ],
    varmap: from('varmap'),
    planArgs: ['-var=args=args'],
    applyArgs: ['-var', 'args=args'],
  };
  const workspace = await tenant.workspace(forProvider, { config });
  await workspace.ready();
  expect(await workspace.outputs()).toEqual(Object.fromEntries(names.map((name) => [name, name])));
  expect(workspace.calls('plan').filter(({ args }) => args.includes('-var'))).toEqual([]);
});

test.concurrent('the generated files are exactly what the spec says, and no other is removed', async () => {
  const tenant = await cluster.tenant(scope);
  const config = await tenant.config({ configuration: '', credentials: [{ filename: 'key', source: 'None' }] });
  const workspace = await tenant.workspace(
    { module: echo('v'), varmap: { v: 'hcl' }, entrypoint: 'sub/dir' },
    { config },
  );
  await workspace.ready();
  const directory = join(workspace.directory, 'sub/dir');
  const files = () =>
    readdirSync(directory)
      .filter((name) => !name.includes('terraform'))
      .sort();
  expect(files()).toEqual([
    'crossplane-provider-config.tf',
    'crossplane-provider-opentofu-0.tfvars.json',
    'key',
    'main.tf',
  ]);
  writeFileSync(join(directory, 'made-by-module'), '');
  await config.patch({ spec: { configuration: null, credentials: null } });
  await workspace.update({ module: '{"output": {"v": {"value": "json"}}}', inlineFormat: 'JSON', varmap: null });
  await workspace.ready();
  expect(files()).toEqual(['made-by-module', 'main.tf.json']);
  expect(await workspace.outputs()).toEqual({ v: 'json' });
});

test.concurrent('files with a byte order mark, CRLF or UTF-16 work', async () => {
  const tenant = await cluster.tenant(scope);
  const secret = await tenant.secret({
    json: '\ufeff{\r\n"a": "größe"\r\n}\r\n',
    utf16: Buffer.from('\ufeffb = <<EOT\n日本\nEOT', 'utf16le'),
  });
  const config = await tenant.config({ configuration: `\ufeff${echo('a', 'b').replaceAll('\n', '\r\n')}` });
  const forProvider = {
    module: '\ufeff{"output": {"c": {"value": "ñ"}}}\r\n',
    inlineFormat: 'JSON',
    varFiles: [
      { source: 'SecretKey', format: 'JSON', secretKeyRef: tenant.keyRef(secret, 'json') },
      { source: 'SecretKey', secretKeyRef: tenant.keyRef(secret, 'utf16') },
    ],
  };
  const workspace = await tenant.workspace(forProvider, { config });
  await workspace.ready();
  expect(await workspace.outputs()).toEqual({ a: 'größe', b: '日本\n', c: 'ñ' });
});

test.concurrent('outputs keep their types and exact numbers, and removed ones go away', async () => {
  const tenant = await cluster.tenant(scope);
  const workspace = await tenant.workspace({
    module: `variable "n" { default = 0 }
        output "n" { value = var.n }
        output "map" { value = { b = "<&>", a = [true, null, 1.5] } }
        output "password" {
          value     = "hunter2"
          sensitive = true
        }`,
  });
  await workspace.patch('{"spec": {"forProvider": {"varmap": {"n": 9007199254740993}}}}');
  await workspace.ready();
  expect(await workspace.text()).toContain(
    '"outputs":{"map":{"a":[true,null,1.5],"b":"\\u003c\\u0026\\u003e"},"n":9007199254740993}',
  );
  expect(await workspace.connectionSecret()).toEqual({
    n: '9007199254740993',
    map: '{"a":[true,null,1.5],"b":"\\u003c\\u0026\\u003e"}',
    password: 'hunter2',
  });
  expect(await workspace.connectionSecretObject()).toMatchObject({
    type: 'connection.crossplane.io/v1alpha1',
    metadata: { ownerReferences: [{ uid: workspace.uid, controller: true, blockOwnerDeletion: true }] },
  });
  await workspace.update({ module: 'output "only" { value = 1 }', varmap: null });
  await workspace.ready();
  expect(await workspace.outputs()).toEqual({ only: 1 });
  expect(await workspace.connectionSecret()).toEqual({ only: '1' });
});

test.concurrent.each([
  ['applyArgs', { applyArgs: ['-target=terraform_data.a', '-parallelism=2', '-lock-timeout=5m'] }],
  ['TF_CLI_ARGS_apply', { env: [{ name: 'TF_CLI_ARGS_apply', value: "-target 'terraform_data.a' -auto-approve" }] }],
])('-target in %s limits what is applied', async (_, args) => {
  const ledger = new Ledger(cluster.tempDirectory());
  const module = ledger.resource('a') + ledger.resource('b');
  const workspace = await (await cluster.tenant(scope)).workspace({ module, ...args });
  expect((await workspace.untilCondition('UpToDate', 'NotConverging')).message).toContain('terraform_data.b');
  expect(ledger.entries).toEqual(['+a']);
});

test.concurrent('planArgs do not leak into what is applied', async () => {
  const ledger = new Ledger(cluster.tempDirectory());
  const workspace = await (await cluster.tenant(scope)).workspace({
    module: ledger.resource('a') + ledger.resource('b') + echo('v'),
    vars: vars({ v: 'spec' }),
    planArgs: ['-target=terraform_data.a', '-var=v=plan'],
  });
  await workspace.ready();
  expect(ledger.entries.sort()).toEqual(['+a', '+b']);
  expect(await workspace.outputs()).toEqual({ v: 'spec' });
});

test.concurrent('a destroy with -target does not release the Workspace', async () => {
  const ledger = new Ledger(cluster.tempDirectory());
  const module = ledger.resource('a') + ledger.resource('b');
  const workspace = await (await cluster.tenant(scope)).workspace({
    module,
    destroyArgs: ['-target=terraform_data.a'],
  });
  await workspace.ready();
  await workspace.delete();
  expect(await workspace.failure()).toContain('delete failed: the state still has terraform_data.b');
  expect(await workspace.condition('Ready')).toMatchObject({ status: 'False', reason: 'Deleting' });
  await workspace.update({ destroyArgs: null });
  await workspace.gone();
  expect(ledger.entries.slice(2)).toEqual(['-a', '-b']);
});

test.concurrent('variables reach every command: encrypted state, with a backend from backendFile', async () => {
  const tenant = await cluster.tenant(scope);
  const ledger = new Ledger(cluster.tempDirectory());
  const secret = await tenant.secret({ k: 'passphrase = "correct horse battery staple"' });
  const config = await tenant.config({
    backendFile: `secret_suffix = "file"\nnamespace = "${tenant.namespace}"\nconfig_path = "${cluster.providerKubeconfig}"`,
    configuration: `variable "passphrase" {}
        terraform {
          backend "kubernetes" {}
          encryption {
            key_provider "pbkdf2" "k" {
              passphrase = var.passphrase
              iterations = 200000
            }
            method "aes_gcm" "m" { keys = key_provider.pbkdf2.k }
            state { method = method.aes_gcm.m }
            plan { method = method.aes_gcm.m }
          }
        }`,
  });
  const varFiles = [{ source: 'SecretKey', secretKeyRef: tenant.keyRef(secret, 'k') }];
  const annotations = { 'crossplane.io/external-name': 'chosen.name' };
  const module = `${ledger.resource('a')}output "o" { value = 1 }`;
  const workspace = await tenant.workspace({ module, varFiles }, { config, annotations });
  await workspace.ready();
  expect(await workspace.outputs()).toEqual({ o: 1 });
  expect((await tenant.stateSecrets()).map(({ metadata }) => metadata.name)).toContain('tfstate-chosen.name-file');
  await workspace.delete();
  await workspace.gone();
  expect(ledger.entries).toEqual(['+a', '-a']);
});

test.concurrent('the http backend works with the external name default, and says so otherwise', async ({
  onTestFinished,
}) => {
  let state = '';
  const server = createServer(async (request, response) => {
    if (request.method === 'POST') state = await text(request);
    response.writeHead(state ? 200 : 404).end(state);
  });
  await new Promise<void>((resolve) => server.listen(0, '127.0.0.1', resolve));
  onTestFinished(() => void server.close());
  const tenant = await cluster.tenant(scope);
  const ledger = new Ledger(cluster.tempDirectory());
  const config = await tenant.config({ configuration: 'terraform {\n backend "http" {}\n}' });
  const initArgs = [`-backend-config=address=http://127.0.0.1:${(server.address() as AddressInfo).port}/state`];
  const workspace = await tenant.workspace({ module: ledger.resource('a'), initArgs }, { config });
  expect(await workspace.failure()).toContain('set the annotation crossplane.io/external-name to "default"');
  await workspace.annotate({ 'crossplane.io/external-name': 'default' });
  await workspace.ready();
  expect(JSON.parse(state).resources).toHaveLength(1);
  await workspace.delete();
  await workspace.gone();
  expect(ledger.entries).toEqual(['+a', '-a']);
});

test.concurrent('a provider that only the state still needs is installed', async () => {
  const tenant = await cluster.tenant(scope);
  const config = await tenant.config({ configuration: tenant.kubernetesBackend(), pluginCache: false });
  const file = join(cluster.tempDirectory(), 'file');
  const module = `resource "local_file" "f" {\n filename = "${file}"\n content = ""\n}`;
  const workspace = await tenant.workspace({ module }, { config });
  await workspace.ready();
  await workspace.update({ module: 'broken {' });
  await workspace.failure();
  for (const name of ['.terraform', '.terraform.lock.hcl'])
    rmSync(join(workspace.directory, name), { recursive: true });
  await workspace.update({ module: '' });
  await workspace.ready();
  expect(existsSync(file)).toBe(false);
});

// A runner Pod refuses the local backend.
test.concurrent.skipIf(isInPods)('a variable that names a module or a backend leads to an init', async () => {
  const tenant = await cluster.tenant(scope);
  const directory = cluster.tempDirectory();
  for (const name of ['a', 'b']) {
    mkdirSync(join(directory, name));
    writeFileSync(join(directory, name, 'main.tf'), `output "name" { value = "${name}" }`);
  }
  const module = `variable "m" {}\nvariable "states" {}\nmodule "m" { source = "${directory}/\${var.m}" }
      output "name" { value = module.m.name }\nterraform {\n backend "local" { workspace_dir = var.states }\n}`;
  const workspace = await tenant.workspace({ module, varmap: { m: 'a', states: 'one' } });
  await workspace.ready();
  await workspace.update({ varmap: { m: 'b' } });
  expect((await workspace.ready()).status?.atProvider?.outputs).toEqual({ name: 'b' });
  await workspace.update({ varmap: { states: 'two' } });
  await workspace.untilCondition('UpToDate', 'StateMissing');
});

test.concurrent('a .tofurc credential replaces the CLI configuration of the pod', async () => {
  const tenant = await cluster.tenant(scope);
  const { mirror, cliConfig } = await ensureTools();
  const empty = cluster.tempDirectory();
  const secret = await tenant.secret({ rc: readFileSync(cliConfig, 'utf8').replace(mirror, empty) });
  const config = await tenant.config({ credentials: [tenant.credential('.tofurc', secret, 'rc')] });
  const workspace = await tenant.workspace({ module: 'resource "random_id" "a" { byte_length = 1 }' }, { config });
  expect(await workspace.failure()).toContain('was not found in any of the search locations');
  await workspace.update({ env: [{ name: 'TF_CLI_CONFIG_FILE', value: cliConfig }] });
  await workspace.ready();
});
