import { mkdirSync, readdirSync, readFileSync, rmSync, symlinkSync, utimesSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync } from 'node:zlib';
import { execa } from 'execa';
import { describe, expect, test } from 'vitest';
import { eventually, namespacedScope, useCluster } from '../support/index.ts';
import { echo, vars } from '../support/modules.ts';
import { stored } from '../support/records.ts';
import {
  A,
  blocked,
  deleted,
  held,
  loseDisk,
  recheck,
  removeDirectory,
  settled,
  setUp,
  whilePaused,
} from '../support/steps.ts';

// What works under plain tofu works here. test/differential looks for more of the kind.

const cluster = useCluster({ provider: { args: ['--poll=1h'] } });
const start = () => setUp(cluster, namespacedScope);
const external = (name: string, script: string) =>
  `data "external" "${name}" { program = ${JSON.stringify(['sh', '-c', script])} }\n`;

test.concurrent.for(['an update', 'a deletion on a lost disk'])(
  'dropping the last resource of a provider works in %s',
  async (how) => {
    const { tenant, ledger } = await start();
    const pinned = 'terraform {\n required_providers { random = { version = "3.6.3" } }\n}\n';
    const workspace = await tenant.workspace({
      module: `${pinned}resource "random_pet" "p" {}\n${ledger.resource('a')}`,
    });
    await workspace.ready();
    if (how === 'an update') {
      await workspace.update({ module: ledger.resource('a'), requireApproval: 'Always' });
      const { plan } = await held(workspace, 'AwaitingApproval');
      expect(readFileSync(join(workspace.directory, '.terraform.lock.hcl'), 'utf8')).toContain('"3.6.3"');
      await workspace.annotate({ [`${A}approve`]: plan.id });
      await settled(workspace);
      expect((await stored(cluster, workspace)).state()).not.toContain('random_pet');
    } else {
      await whilePaused(workspace, async () => {
        removeDirectory(workspace);
        await workspace.update({ module: ledger.resource('a') });
        await workspace.delete();
      }).catch((error) => expect(error.status).toBe(404));
      await workspace.gone();
      expect(ledger.entries).toEqual(['+a', '-a']);
    }
  },
);

test.concurrent('a Workspace whose resources were all deleted from outside goes, and needs no approval for that', async () => {
  const { tenant, ledger } = await start();
  const file = join(ledger.directory, 'file');
  const workspace = await tenant.workspace({
    module: `resource "local_file" "f" {\n filename = "${file}"\n content = "x"\n}`,
    requireApproval: 'Destructive',
  });
  await workspace.ready();
  await whilePaused(workspace, () => Promise.all([rmSync(file), workspace.delete()])).catch((error) =>
    expect(error.status).toBe(404),
  );
  await workspace.gone();
});

describe('a clean plan', () => {
  const encryption = (...passphrases: string[]) => {
    const methods = passphrases.map(
      (passphrase, n) => `key_provider "pbkdf2" "k${n}" {
        passphrase = ${passphrase}
        iterations = 200000
        hash_function = "sha256"
        encrypted_metadata_alias = "key-of-${passphrase.replace(/\W/g, '')}"
      }
      method "aes_gcm" "m${n}" { keys = key_provider.pbkdf2.k${n} }`,
    );
    const fallback = passphrases.length > 1 ? 'fallback { method = method.aes_gcm.m1 }' : '';
    return `${methods.join('\n')}\nstate {\n method = method.aes_gcm.m0\n ${fallback}\n}\n`;
  };
  const [OLD, NEW] = ['"the old passphrase"', '"the new passphrase"'];
  const inModule = (ledger, text: string) => ({
    module: `${ledger.resource('a')}terraform {\n encryption {\n${text}}\n}`,
  });
  const inEnv = (ledger, value: string) => ({ module: ledger.resource('a'), env: [{ name: 'TF_ENCRYPTION', value }] });

  test.concurrent.for([
    ['the module, for kept state', inModule, false],
    ['the environment, for a backend', inEnv, true],
  ])('is applied once after a new key in %s', async ([, specOf, hasBackend]) => {
    const { tenant, ledger } = await start();
    const config = await tenant.config(hasBackend ? { configuration: tenant.kubernetesBackend() } : {});
    const workspace = await tenant.workspace(specOf(ledger, encryption(OLD)), { config });
    await workspace.ready();
    await workspace.update({ ...specOf(ledger, encryption(NEW, OLD)), requireApproval: 'Always' });
    await settled(workspace);
    await workspace.untilEvent('StateRewritten');
    await loseDisk(workspace);
    expect(workspace.calls('apply')).toHaveLength(2);
    await workspace.update(specOf(ledger, encryption(NEW)));
    await settled(workspace);
    expect(ledger.entries).toEqual(['+a']);
  });

  const empty = (...keys: string[]) => ({ module: `terraform {\n encryption {\n${encryption(...keys)}}\n}` });

  test.concurrent('is applied when encryption is turned on for the empty state that a backend starts with', async () => {
    const { tenant } = await start();
    const config = await tenant.config({ configuration: tenant.kubernetesBackend() });
    const workspace = await tenant.workspace({ module: 'locals {}' }, { config });
    await settled(workspace);
    const migrating = empty(OLD, NEW).module.replace('method.aes_gcm.m1', 'method.unencrypted.u');
    await workspace.update({ module: migrating.replace('encryption {', 'encryption {\nmethod "unencrypted" "u" {}') });
    await settled(workspace);
    await workspace.update(empty(OLD));
    await settled(workspace);
  });

  test.concurrent('is applied to an encrypted state that has become empty', async () => {
    const { tenant, ledger } = await start();
    const workspace = await tenant.workspace(inModule(ledger, encryption(OLD)));
    await workspace.ready();
    for (const keys of [[OLD], [NEW, OLD], [NEW]]) {
      await workspace.update(empty(...keys));
      await settled(workspace);
    }
    await deleted(workspace);
  });

  test.concurrent('obeys windows and policies, and is not NoChanges before it is stored', async () => {
    const { tenant, ledger } = await start();
    const config = await tenant.config({ configuration: tenant.kubernetesBackend() });
    const workspace = await tenant.workspace({ module: ledger.resource('a') + ledger.resource('b') }, { config });
    await workspace.ready();
    const module = ledger.resource('a') + ledger.resource('b', 'depends_on = [terraform_data.a]');
    await workspace.update({ module, applyWindows: [{ schedule: '0 0 29 2 *', duration: '1s' }] });
    expect((await held(workspace, 'OutsideWindow')).message).toContain('the state has to be written again');
    await workspace.patch({ spec: { managementPolicies: ['Observe', 'Create'], forProvider: { applyWindows: null } } });
    await held(workspace, 'Drifted');
    expect(workspace.calls('apply')).toHaveLength(1);
    await workspace.patch({ spec: { managementPolicies: ['*'] } });
    await settled(workspace);
    const { data } = (await tenant.stateSecrets()).find(({ metadata }) => metadata.name.includes(workspace.name));
    expect(gunzipSync(Buffer.from(data.tfstate, 'base64')).toString()).toContain('"dependencies"');
  });

  test.concurrent('is not applied for a variable, or for a commit to other files', async () => {
    const { tenant, ledger } = await start();
    const source = cluster.tempDirectory();
    for (const name of ['root', 'child', 'unrelated']) mkdirSync(join(source, name));
    writeFileSync(join(source, 'root', 'main.tf'), 'variable "v" {}\nmodule "m" { source = "../child" }');
    writeFileSync(join(source, 'child', 'main.tf'), ledger.resource('a'));
    const workspace = await tenant.workspace({
      source: 'Remote',
      module: source,
      entrypoint: 'root',
      vars: vars({ v: '1' }),
    });
    await workspace.ready();
    writeFileSync(join(source, 'unrelated', 'main.tf'), '# new');
    await workspace.update({ vars: vars({ v: '2' }) });
    await settled(workspace);
    expect(workspace.calls('apply')).toHaveLength(1);
    writeFileSync(join(source, 'child', 'more.tf'), '# new');
    await recheck(workspace);
    expect(workspace.calls('apply')).toHaveLength(2);
  });
});

test.concurrent('a check block with a data source of its own is no change', async () => {
  const { tenant, ledger } = await start();
  const check = `check "c" {\n data "local_file" "f" { filename = "main.tf" }
    assert {\n condition = data.local_file.f.content != ""\n error_message = "empty"\n }\n}`;
  const workspace = await tenant.workspace({
    module: ledger.resource('a') + check,
    requireApproval: 'Always',
    driftPolicy: 'Report',
  });
  const { plan } = await held(workspace, 'AwaitingApproval');
  expect(plan.resources).toEqual([{ address: 'terraform_data.a', action: 'create' }]);
  await workspace.annotate({ [`${A}approve`]: plan.id });
  await workspace.ready();
  await recheck(workspace);
  await settled(workspace);
  expect(workspace.calls('apply')).toHaveLength(1);
});

test.concurrent('an output that differs at each read is refreshed at each poll', async () => {
  const { tenant, ledger } = await start();
  const module = `${ledger.resource('a')}${external('t', 'echo "{\\"token\\": \\"$$$(date +%N)\\"}"')}output "token" { value = data.external.t.result.token }`;
  const workspace = await tenant.workspace({ module }, { annotations: { 'crossplane.io/poll-interval': '1s' } });
  await workspace.ready();
  const tokens = new Set();
  await eventually(async () => expect(tokens.add((await workspace.connectionSecret()).token).size).toBeGreaterThan(6));
  await settled(workspace);
  expect((await workspace.events()).map(({ reason }) => reason)).not.toContain('DriftDetected');
  const secrets = await cluster.api.list(`/api/v1/namespaces/${tenant.namespace}/secrets?labelSelector=${A}history`);
  expect(secrets).toHaveLength(2);
});

describe('applyMode: Direct', () => {
  /** The data source leaves the ID of its tofu, and the resource can be made only while that process lives. */
  const tunnelled = (ledger) => {
    const file = join(ledger.directory, 'tunnel');
    const open = external('tunnel', `ps -o ppid= -p $PPID > ${file}; echo {}`);
    const use = `provisioner "local-exec" { command = "test $(cat ${file}) = $PPID" }`;
    return open + ledger.resource('a', `depends_on = [data.external.tunnel]\n${use}`);
  };

  test.concurrent('reads data sources in the process that applies', async () => {
    const { tenant, ledger } = await start();
    const workspace = await tenant.workspace({ module: tunnelled(ledger) });
    expect(await workspace.failure()).toContain('local-exec provisioner error');
    await workspace.update({ applyMode: 'Direct' });
    await settled(workspace);
    await deleted(workspace);
    expect([ledger.entries, workspace.calls('destroy').length]).toEqual([['+a', '-a'], 1]);
  });

  test.concurrent.for([{ requireApproval: 'Destructive' }, { driftPolicy: 'Report' }])(
    'is refused with %j',
    async (rule) => {
      const { tenant, ledger } = await start();
      const workspace = await tenant.workspace({ module: ledger.resource('a'), applyMode: 'Direct', ...rule });
      expect(await workspace.failure()).toContain(`Direct cannot be used with ${Object.keys(rule)}`);
      expect(ledger.entries).toEqual([]);
    },
  );

  test.concurrent('waits where a guard goes by the deletions of the plan', async () => {
    const { tenant, ledger } = await start();
    const old = await tenant.workspace({ module: ledger.resource('a') });
    await old.ready();
    const forProvider = { module: ledger.resource('a') + ledger.resource('b'), applyMode: 'Direct' };
    const renamed = await tenant.workspace(forProvider, { annotations: { [`${A}moved-from`]: old.name } });
    expect(await blocked(renamed, 'StateConflict')).toContain('nobody can tell beforehand');
    expect(ledger.entries).toEqual(['+a']);
  });
});

describe('a plan whose values change each time', () => {
  async function waiting() {
    const { tenant, ledger } = await start();
    const module = `${echo('v')}${external('now', 'echo "{\\"at\\": \\"$$$(date +%N)\\"}"')}
      resource "terraform_data" "a" { input = data.external.now.result.at }
      resource "terraform_data" "b" { count = fileexists("${ledger.directory}/more") ? 1 : 0 }`;
    const workspace = await tenant.workspace({ module, vars: vars({ v: '1' }), requireApproval: 'Always' });
    const { plan } = await held(workspace, 'AwaitingApproval');
    return { ledger, workspace, approve: () => workspace.annotate({ [`${A}approve`]: plan.id }), id: plan.id };
  }

  test.concurrent('is applied as it was shown, also after later polls', async () => {
    const { workspace, approve, id } = await waiting();
    const path = `/api/v1/namespaces/${workspace.namespace}/secrets?labelSelector=${A}history`;
    const [{ data }] = await cluster.api.list(path);
    const [, shown] = Buffer.from(data['plan.txt'], 'base64')
      .toString()
      .match(/input += "(\d+)"/);
    expect((await recheck(workspace)).plan.id).not.toBe(id);
    await approve();
    const { status } = await workspace.until((object) => object.status.atProvider.lastApply);
    expect(status.atProvider.lastApply).toMatchObject({ planId: id, result: 'Succeeded' });
    expect((await stored(cluster, workspace)).state()).toContain(`"${shown}"`);
  });

  const age = (workspace) => {
    const plans = join(workspace.directory, '../private', workspace.uid, 'plans');
    const then = new Date(Date.now() - 3_601_000);
    for (const name of readdirSync(plans)) utimesSync(join(plans, name), then, then);
  };
  test.concurrent.for([
    ['its actions have changed', ({ ledger }) => writeFileSync(join(ledger.directory, 'more'), '')],
    ['an input has changed', ({ workspace }) => workspace.update({ vars: vars({ v: '2' }) })],
    ['its directory is lost', ({ workspace }) => removeDirectory(workspace)],
    ['it is an hour old', ({ workspace }) => age(workspace)],
  ])('is asked for again if %s', async ([, change]) => {
    const situation = await waiting();
    const { workspace, approve, id } = situation;
    await whilePaused(workspace, async () => {
      await change(situation);
      await approve();
    });
    expect((await held(workspace, 'AwaitingApproval')).message).toContain(`The approval ${id} is for another plan`);
    expect(workspace.calls('apply')).toEqual([]);
  });
});

test.concurrent('a link that leads outside is left out with a notice, unless tofu would read it', async () => {
  const { tenant, ledger } = await start();
  const cwd = cluster.tempDirectory();
  for (const name of ['docs', 'envs/dev']) mkdirSync(join(cwd, name), { recursive: true });
  writeFileSync(
    join(cwd, 'envs/dev/main.tf'),
    `${ledger.resource('a')}output "o" { value = fileexists("../../docs/notes.txt") }`,
  );
  writeFileSync(join(ledger.directory, 'notes.txt'), '');
  symlinkSync(join(ledger.directory, 'notes.txt'), join(cwd, 'docs/notes.txt'));
  const commit = () =>
    execa('sh', ['-c', 'git init -q && git add . && git -c user.name=t -c user.email=t@example.org commit -qm m'], {
      cwd,
    });
  await commit();
  const workspace = await tenant.workspace({ source: 'Remote', module: `git::file://${cwd}`, entrypoint: 'envs/dev' });
  expect(await settled(workspace)).toMatchObject({
    message: expect.stringContaining('left out: docs/notes.txt'),
    outputs: { o: false },
  });
  symlinkSync('/elsewhere/more.tf', join(cwd, 'envs/dev/more.tf'));
  await commit();
  await recheck(workspace);
  expect(await workspace.failure()).toContain('the link "envs/dev/more.tf" leads outside the module');
});

test.concurrent('TF_CLI_ARGS reaches the commands that take its options, and no others', async () => {
  const { tenant, ledger } = await start();
  const config = await tenant.config({ configuration: tenant.kubernetesBackend() });
  const env = [{ name: 'TF_CLI_ARGS', value: '-lock-timeout=2m -var "v=a b"' }];
  const workspace = await tenant.workspace(
    { module: ledger.resource('a') + ledger.resource('b') + echo('v'), env },
    { config },
  );
  expect((await settled(workspace)).outputs).toEqual({ v: 'a b' });
  await workspace.patch({
    metadata: { annotations: { [`${A}forget`]: '1:terraform_data.b' } },
    spec: { forProvider: { module: ledger.resource('a') + echo('v') } },
  });
  await workspace.untilEvent('Forgotten');
  await deleted(workspace);
  expect(ledger.entries.toSorted()).toEqual(['+a', '+b', '-a']);
  expect(JSON.stringify(workspace.calls())).not.toContain('a b');
});

test.concurrent('numbers keep all their digits through varsFrom', async () => {
  const { tenant } = await start();
  const module = (big: string) =>
    `output "n" { value = ${big} }\noutput "deep" { value = { list = [0.12345678901234567890123] } }`;
  const upstream = await tenant.workspace({ module: module('12345678901234567890123') });
  const downstream = await tenant.workspace({
    module: 'variable "n" {}\nvariable "deep" {}\noutput "text" { value = "${var.n} ${var.deep.list[0]}" }',
    varsFrom: [{ workspaceRef: { name: upstream.name } }],
  });
  expect((await settled(downstream)).outputs.text).toBe('12345678901234567890123 0.12345678901234567890123');
  await upstream.update({ module: module('12345678901234567890124') });
  await downstream.until(({ status }) => status.atProvider.outputs.text.startsWith('12345678901234567890124 '));
});
