import { appendFileSync, cpSync, existsSync, readFileSync, realpathSync, rmSync, statSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { execa } from 'execa';
import { describe, expect, test } from 'vitest';
import { isValid } from '../../src/runner/relay/protocol.ts';
import { eventually } from '../support/eventually.ts';
import { isAlive } from '../support/processes.ts';
import { Module, newRelay, requiring } from './rig.ts';

const never = new AbortController().signal;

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
      .filter((line) => !/^(PLUGIN_(CLIENT_CERT|UNIX_SOCKET_DIR|PROTOCOL_VERSIONS)|TF_CLI_ARGS_plan)=/.test(line));
  await module.ordinary();
  const ordinary = seen();
  await module.relayed();
  expect(seen()).toEqual(ordinary);
  expect(ordinary).toContain('TOKEN=secret');
});

test('a validation is reused only in its scope, and a schema in its environment, also after a restart', async () => {
  const module = await running('');
  const directory = join(module.directory, 'schemas');
  const asked = async (): Promise<string[]> => {
    expect(await module.relayed()).toEqual([]);
    return [...new Set(module.calls.flat().filter((call) => /ProviderSchema|ProviderConfig/.test(call)))];
  };
  module.relay = newRelay({ directory });
  expect(await asked()).toEqual(['GetProviderSchema', 'PrepareProviderConfig']);
  expect(await asked()).toEqual([]);
  module.scope = 'another';
  expect(await asked()).toEqual(['PrepareProviderConfig']);
  module.env.TF_VAR_token = 'rotated';
  expect(await asked()).toEqual(['PrepareProviderConfig']);
  module.env.SOME_FEATURE = 'on';
  expect(await asked()).toEqual(['GetProviderSchema', 'PrepareProviderConfig']);
  module.relay = newRelay({ directory });
  expect(await asked()).toEqual(['PrepareProviderConfig']);
});

test('a warm check starts one plugin to validate and one to plan, and none for identity schemas', async () => {
  const module = await running('');
  await module.relayed();
  expect(await module.relayed()).toEqual([]);
  expect(module.pids).toHaveLength(2);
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

test('nothing is relayed for small or overridden providers, or without any', async () => {
  const { target, relay, directory } = await running('');
  const overriding = new Module().write('rc', 'provider_installation {\n  dev_overrides {}\n}');
  const selectWith = (env: Record<string, string>) => relay.select({ ...target, env: { ...target.env, ...env } });
  expect(await selectWith({})).toHaveLength(1);
  expect(await selectWith({ TF_CLI_CONFIG_FILE: overriding })).toEqual([]);
  expect(await selectWith({ TF_REATTACH_PROVIDERS: '{}' })).toEqual([]);
  expect(await newRelay({ minPackageBytes: undefined }).select(target)).toEqual([]);
  rmSync(join(directory, '.terraform.lock.hcl'));
  expect(await selectWith({})).toEqual([]);
});

test('sockets are private and go with the run', async () => {
  const module = new Module();
  const { relay } = module;
  await module.init(requiring('local', 'time'));
  const sockets = await relay.run(module.target, await relay.select(module.target), never, async (env) => {
    const [{ Addr }] = Object.values<{ Addr: { String: string } }>(JSON.parse(env.TF_REATTACH_PROVIDERS));
    expect(statSync(dirname(Addr.String)).mode & 0o777).toBe(0o700);
    return dirname(Addr.String);
  });
  expect(existsSync(sockets)).toBe(false);
});

describe('no process is left', () => {
  const HANG = 'echo $$ > pid.new; mv pid.new pid; exec sleep 600';

  test('after an abort, and those that only validated end before the reads do', async () => {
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
      const group = await ProcessGroup.open();
      writeFileSync('${module.directory}/sockets', group.directory);
      chmodSync('${plugin}', 0o755);
      group.spawn('${plugin}', '${module.directory}', process.env);
      console.log('started');`;
    const controller = execa('node', ['--import=tsx', '--input-type=module', '-e', program], { reject: false });
    await new Promise((resolve) => controller.stdout.once('data', resolve));
    const pid = Number(await eventually(() => read(module, 'pid')));
    controller.kill('SIGKILL');
    await eventually(() => expect([isAlive(pid), existsSync(read(module, 'sockets'))]).toEqual([false, false]));
  });
});

test.each([
  ['no diagnostics', '0000000000', true],
  ['a warning', '000000000412020802', true],
  ['an error after a warning', '00000000081202080212020801', false],
  ['a diagnostic without a severity', '00000000021200', false],
  ['compression', '0100000000', false],
  ['a part missing', '000000000412', false],
])('whether a validation with %s is kept', (_, reply, isKept) => {
  expect(isValid(Buffer.from(reply, 'hex'))).toBe(isKept);
});
