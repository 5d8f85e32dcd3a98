import {
  appendFileSync,
  cpSync,
  existsSync,
  readdirSync,
  readFileSync,
  realpathSync,
  rmSync,
  statSync,
  truncateSync,
  writeFileSync,
} from 'node:fs';
import { dirname, join } from 'node:path';
import { execa } from 'execa';
import { describe, expect, test } from 'vitest';
import { signalProcess } from '../../src/runner/system/signals.ts';
import { eventually } from '../support/eventually.ts';
import { isAlive } from '../support/processes.ts';
import { Module, never, newRelay, requiring } from './rig.ts';

/** A module whose plan runs that script inside the plugin. */
async function running(script: string): Promise<Module> {
  const module = new Module();
  module.write('script', `${script}\necho {}`);
  await module.init(`${requiring('external')}data "external" "script" { program = ["sh", "script"] }`);
  return module;
}

const read = (module: Module, name: string): string => readFileSync(join(module.directory, name), 'utf8');

test('a plugin gets the directory and environment that tofu would give it', async () => {
  const module = await running('(pwd; env | grep -E "^[A-Z_]+=" | sort) > seen');
  module.env.TOKEN = 'secret';
  const seen = (): string[] =>
    read(module, 'seen')
      .split('\n')
      .filter(
        (line) => !/^(PLUGIN_(CLIENT_CERT|UNIX_SOCKET_DIR|PROTOCOL_VERSIONS)|TF_CLI_ARGS_plan|TF_LOG_\w+)=/.test(line),
      );
  await module.ordinary();
  const ordinary = seen();
  await module.relayed();
  expect(seen()).toEqual(ordinary);
  expect(ordinary).toContain('TOKEN=secret');
});

test('a plugin writes no log that nobody has asked for', async () => {
  const module = await running('');
  delete module.env.TF_LOG_SDK;
  const log = () => module.pids.map((pid) => readFileSync(`${module.env.PLUGIN_LOG}.${pid}`, 'utf8')).join('');
  await module.ordinary();
  expect(log()).toMatch(/"@module":"external"[\s\S]*"@module":"sdk/);
  expect(await module.relayed()).toEqual([]);
  expect(log()).not.toContain('"@module"');
});

test('a validation is reused where environment and files are the same, and a schema where the environment is', async () => {
  const module = await running('');
  const directory = join(module.directory, 'schemas');
  const [VALIDATION, SCHEMA] = [['PrepareProviderConfig'], ['GetProviderSchema', 'PrepareProviderConfig']];
  const asked = async (): Promise<string[]> => {
    expect(await module.relayed()).toEqual([]);
    return [...new Set(module.calls.flat().filter((call) => /ProviderSchema|ProviderConfig/.test(call)))];
  };
  module.relay = newRelay({ directory });
  expect(await asked()).toEqual(SCHEMA);
  expect(await asked()).toEqual([]);
  module.env.TF_VAR_token = 'rotated';
  module.files.push(['terraform.tfvars', Buffer.from('')]);
  expect(await asked()).toEqual([]);
  module.files.push(['credentials', Buffer.from('first')]);
  expect(await asked()).toEqual(VALIDATION);
  module.env.SOME_FEATURE = 'on';
  expect(await asked()).toEqual(SCHEMA);
  module.env.SOME_FILE = 'settings';
  module.write('settings', 'first');
  await asked();
  module.write('settings', 'second');
  expect(await asked()).toEqual(SCHEMA);
  module.relay = newRelay({ directory });
  expect(await asked()).toEqual(VALIDATION);
});

test('a plan starts one plugin for each configuration, which gets every read, and one for functions', async () => {
  const module = new Module();
  await module.apply(`${requiring('local', 'time')}
provider "local" { alias = "other" }
resource "local_file" "note" {
  filename = "note"
  content  = provider::time::rfc3339_parse("2030-01-02T03:04:05Z").year
}
data "local_file" "main" {
  provider = local.other
  filename = "main.tf"
}`);
  await module.relayed();
  expect(await module.relayed()).toEqual([]);
  expect(module.calls.map((calls) => calls.filter((call) => /^(Configure|Read)/.test(call))).sort()).toEqual([
    [],
    ['Configure', 'ReadDataSource'],
    ['Configure', 'ReadResource'],
  ]);
  // Those before the configuration have come from the cache.
  for (const calls of module.calls) expect(calls.slice(0, calls.indexOf('Configure')).join()).not.toContain('Validate');
});

test('a block that is not valid is refused each time, in the words of plain tofu', async () => {
  const module = new Module();
  await module.init(`${requiring('random')}resource "random_password" "short" { length = 0 }`);
  const ordinary = await module.ordinary();
  expect(ordinary).toEqual({ error: expect.stringContaining('must be at least 1') });
  for (const _ of [1, 2]) await expect(module.plan()).rejects.toThrow(ordinary.error);
  expect(module.lines).toContain('The plan failed. Plain tofu runs it again, to rule out the relay.');
});

describe('the schema', () => {
  const PET = 'resource "random_pet" "pet" {}\n';
  const ID = 'resource "random_id" "id" { byte_length = 4 }\n';

  test('has the types of child modules, JSON files and overrides, and no others', async () => {
    const module = new Module();
    module.write('child/main.tofu', ID);
    module.write('more.tf.json', '{"resource":{"random_uuid":{"uuid":{}}}}');
    await module.init(`\ufeff${requiring('random')}module "child" { source = "./child" }\r\n${PET}`);
    expect(await module.relayed()).toEqual(['module.child.random_id.id', 'random_pet.pet', 'random_uuid.uuid']);
    module.write('escaped.tf', 'resource "random\\u005fstring" "odd" { length = 1 }');
    expect(await module.relayed()).toEqual({ error: expect.stringContaining('Invalid resource type') });
    const { check, relayed } = await module.plan();
    expect([check.changes.length, check.isRelayed, relayed]).toEqual([4, undefined, 'failed']);
  });

  test('has a type that only the state has, once a plan has seen that state', async () => {
    const module = new Module();
    await module.apply(requiring('random') + PET + ID);
    module.write('main.tf', requiring('random') + PET);
    for (const expected of ['failed', 'worked']) {
      const { check, relayed } = await module.plan();
      expect([check.changes, relayed]).toMatchObject([[{ address: 'random_id.id', action: 'delete' }], expected]);
    }
  });

  test('is not trusted if tofu only warns that it lacks a type', async () => {
    const module = new Module();
    const file = 'resource "local_file" "note" {\n  filename = "note"\n  content = ""\n}\n';
    await module.apply(requiring('random', 'local') + file + ID);
    rmSync(join(module.directory, 'note'));
    module.write('main.tf', requiring('random', 'local') + file);
    module.args.plan.push('-target=local_file.note');
    expect(await module.relayed()).toEqual({ error: expect.stringContaining('a resource type that the module does') });
  });

  test('is stored once for all the environments in which it is the same', async () => {
    const module = new Module();
    const directory = join(module.directory, 'schemas');
    module.relay = newRelay({ directory });
    await module.init(requiring('random') + PET);
    for (const token of ['1', '2', '3']) {
      module.env.TOKEN = token;
      expect(await module.relayed()).toEqual(['random_pet.pet']);
    }
    const entries = readdirSync(directory, { withFileTypes: true });
    expect([entries.length, entries.filter((entry) => entry.isFile()).length]).toEqual([4, 1]);
  });

  test('is fetched again if its file is damaged', async () => {
    const module = new Module();
    const directory = join(module.directory, 'schemas');
    module.relay = newRelay({ directory });
    await module.apply(requiring('random') + PET);
    await module.plan();
    truncateSync(join(directory, readdirSync(directory)[0]), 1000);
    expect([(await module.plan()).relayed, (await module.plan()).relayed]).toEqual(['failed', 'worked']);
  });
});

test('a relayed plan that hangs is ended, and plain tofu decides', async () => {
  const module = await running('[ -n "$PLUGIN_CLIENT_CERT" ] || exec sleep 600');
  expect(await module.plan({ mode: 'trust', timeoutMs: 1000 })).toMatchObject({ relayed: 'failed' });
  expect(module.lines.join()).toContain('it took too long');
});

test.each([
  ['only plain tofu finds', '[ -n "$PLUGIN_CLIENT_CERT" ]', { missed: ['output.result'] }],
  ['both find', 'true', undefined],
])('an audit of a change that %s', async (_, seesChange, relayed) => {
  const module = new Module();
  module.write('script', `[ -e changed ] && ${seesChange} && echo '{"a":"b"}' || echo {}`);
  await module.apply(`${requiring('external')}data "external" "script" { program = ["sh", "script"] }
output "result" { value = data.external.script.result }`);
  module.write('changed', '');
  const result = await module.plan({ mode: 'audit' });
  expect([result.check.changedOutputs, result.check.isRelayed, result.relayed]).toEqual([
    ['result'],
    undefined,
    relayed,
  ]);
});

test('a package that no longer matches the lock file is not run', async () => {
  const module = await running('');
  const [{ executable }] = await module.relay.select(module.target);
  const shared = realpathSync(dirname(executable));
  rmSync(dirname(executable));
  cpSync(shared, dirname(executable), { recursive: true });
  expect(await module.relayed()).toEqual([]);
  appendFileSync(executable, '# changed\n');
  expect(await module.relayed()).toEqual({ error: expect.stringContaining('does not match the lock file') });
  expect(module.pids).toEqual([]);
});

test('a version constraint that changes without an init is checked, and then the relay is used again', async () => {
  const module = new Module();
  const child = module.write('child/main.tf', 'resource "random_pet" "pet" {}');
  await module.init(`${requiring('random')}module "child" { source = "./child" }`);
  const constrain = (version: string) =>
    writeFileSync(child, `terraform {\n  required_providers {\n    random = { version = "${version}" }\n  }\n}`);
  expect((await module.plan()).relayed).toBe('worked');
  constrain('>= 3');
  expect([(await module.plan()).relayed, (await module.plan()).relayed]).toEqual([undefined, 'worked']);
  constrain('>= 99');
  expect(await module.both()).toEqual(['>= 99', 'unsuited'].map((text) => ({ error: expect.stringContaining(text) })));
});

test('what a plugin leaves in the background stays, as with plain tofu', async ({ onTestFinished }) => {
  const module = await running('sleep 600 < /dev/null > /dev/null 2>&1 &\necho $! > pid');
  expect(await module.relayed()).toEqual([]);
  const pid = Number(read(module, 'pid'));
  onTestFinished(() => signalProcess(pid, 'SIGKILL'));
  expect([isAlive(pid), module.pids.filter(isAlive)]).toEqual([true, []]);
});

test('a command on the state checks no package', async () => {
  const module = new Module();
  await module.apply(`${requiring('random')}resource "random_pet" "pet" {}`);
  rmSync(join(module.target.dataDirectory, 'providers'), { recursive: true });
  await module.session.tofu.forget(['random_pet.pet'], { signal: never });
  expect((await module.session.tofu.state(never)).resources).toEqual([]);
});

test('nothing is relayed for small or overridden providers, for their logs, or without any', async () => {
  const { target, relay, directory } = await running('');
  const overriding = new Module().write('rc', 'provider_installation {\n  dev_overrides {}\n}');
  const selectWith = (env: Record<string, string>) => relay.select({ ...target, env: { ...target.env, ...env } });
  expect(await selectWith({})).toHaveLength(1);
  expect(await selectWith({ TF_CLI_CONFIG_FILE: overriding })).toEqual([]);
  expect(await selectWith({ TF_REATTACH_PROVIDERS: '{}' })).toEqual([]);
  expect(await selectWith({ TF_LOG: 'debug' })).toEqual([]);
  expect(await selectWith({ TF_LOG: 'debug', TF_LOG_PROVIDER: 'OFF' })).toHaveLength(1);
  expect(await newRelay({ minPackageBytes: undefined }).select(target)).toEqual([]);
  rmSync(join(directory, '.terraform.lock.hcl'));
  expect(await selectWith({})).toEqual([]);
});

test('sockets are private and go with the command', async () => {
  const module = new Module();
  const { relay } = module;
  await module.init(requiring('local', 'time'));
  const packages = await relay.select(module.target);
  const attachment = await relay.attach({ ...module.target, packages, words: new Set(), filesHash: '' }, never);
  const [{ Addr }] = Object.values<{ Addr: { String: string } }>(JSON.parse(attachment.env.TF_REATTACH_PROVIDERS));
  expect(statSync(dirname(Addr.String)).mode & 0o777).toBe(0o700);
  await attachment.close(never);
  expect(existsSync(dirname(Addr.String))).toBe(false);
});

describe('no process is left', () => {
  const HANG = 'echo $$ > pid.new; mv pid.new pid; exec sleep 600';

  test('after an abort', async () => {
    const module = await running(HANG);
    const abort = new AbortController();
    const verdict = module.relayed(abort.signal);
    const script = Number(await eventually(() => read(module, 'pid')));
    await eventually(() => expect(module.pids.filter(isAlive)).toHaveLength(1));
    abort.abort(new Error('enough'));
    expect(await verdict).toEqual({ error: expect.stringContaining('enough') });
    expect(module.pids.filter(isAlive)).toEqual([]);
    await eventually(() => expect(isAlive(script)).toBe(false));
  });

  test('after the controller is killed', async () => {
    const module = new Module();
    const plugin = module.write('plugin', `#!/bin/sh\n${HANG}`);
    const program = `
      import { chmodSync, writeFileSync } from 'node:fs';
      import { ProcessGroup } from '${new URL('../../src/runner/relay/process-group.ts', import.meta.url)}';
      const group = await ProcessGroup.open(new AbortController().signal);
      writeFileSync('${module.directory}/sockets', group.directory);
      chmodSync('${plugin}', 0o755);
      group.spawn('${plugin}', '${module.directory}', process.env, 'ignore');
      console.log('started');`;
    const controller = execa('node', ['--import=tsx', '--input-type=module', '-e', program], { reject: false });
    await new Promise((resolve) => controller.stdout.once('data', resolve));
    const pid = Number(await eventually(() => read(module, 'pid')));
    controller.kill('SIGKILL');
    await eventually(() => expect([isAlive(pid), existsSync(read(module, 'sockets'))]).toEqual([false, false]));
  });
});
