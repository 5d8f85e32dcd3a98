import { existsSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { execa } from 'execa';
import { expect, type TestContext, test } from 'vitest';
import { poll } from '../../src/dev/cluster/poll.ts';
import { ensureTools, projectRoot } from '../../src/dev/tools/index.ts';
import { eventually } from '../support/eventually.ts';
import { commandsOf } from '../support/manual.ts';
import { commandLinesWith } from '../support/processes.ts';

const usersKubeconfig = 'not a kubeconfig: reading this would fail the run\n';

/** Runs `npm start` as a terminal would, in a process group of its own, from a directory that holds `files`. */
async function npmStart({ onTestFinished }: TestContext, args: string[], files: Record<string, string> = {}) {
  const cwd = mkdtempSync(join(tmpdir(), 'npm-start-'));
  const temp = mkdtempSync(join(cwd, 'tmp-'));
  for (const [name, text] of Object.entries({ ...files, kubeconfig: usersKubeconfig })) {
    writeFileSync(join(cwd, name), text);
  }
  // For the user's own files it would go to the registry. The example has to stay offline by itself.
  const cliConfig = args.includes('-f') ? (await ensureTools()).cliConfig : undefined;
  const env = { TMPDIR: temp, KUBECONFIG: join(cwd, 'kubeconfig'), TF_CLI_CONFIG_FILE: cliConfig };
  const npmArgs = ['--prefix', projectRoot, '--no-update-notifier', 'start', '--', ...args];
  const npm = execa('npm', npmArgs, { cwd, env, all: true, reject: false, detached: true });
  let output = '';
  npm.all.on('data', (chunk) => {
    output += chunk;
  });
  const signalGroup = (signal: NodeJS.Signals) => process.kill(-Number(npm.pid), signal);
  onTestFinished(async () => {
    if (npm.exitCode === null && npm.signalCode === null) signalGroup('SIGKILL');
    await npm;
    rmSync(cwd, { recursive: true, force: true, maxRetries: 5 });
  });
  return {
    cwd,
    signalGroup,
    result: () => npm,
    untilOutput: (pattern: RegExp) => poll(`${pattern}`, () => pattern.exec(output), { explain: () => output }),
    leftovers: () => [
      ...commandLinesWith(temp),
      ...readdirSync(temp).filter((name) => name.startsWith('provider-opentofu-')),
    ],
  };
}

function manifests(module: string): string {
  const apiVersion = 'opentofu.upbound.io/v1beta1';
  const spec = { forProvider: { source: 'Inline', module } };
  return [
    { apiVersion, kind: 'Workspace', metadata: { name: 'mine' }, spec },
    { apiVersion, kind: 'ProviderConfig', metadata: { name: 'default' }, spec: {} },
  ]
    .map((manifest) => `---\n${JSON.stringify(manifest)}\n`)
    .join('');
}

test('--once shows the example turning Ready, destroys it and leaves nothing behind', async (context) => {
  const run = await npmStart(context, ['--once']);
  const { all, exitCode } = await run.result();

  expect(exitCode, all).toBe(0);
  expect(all).toContain('Workspace default/quickstart is Ready.');
  expect(all).toMatch(/username = "platform-\w+-\w+"/);
  expect(all).toContain('password: (sensitive, 24 bytes)');
  expect(all).toContain('is gone, and its resources were destroyed.');
  expect(run.leftovers()).toEqual([]);
  expect(readFileSync(join(run.cwd, 'kubeconfig'), 'utf8')).toBe(usersKubeconfig);
});

test("-f runs a file from the user's directory, with a line that sets up kubectl, until Ctrl-C", async (context) => {
  const module = 'resource "terraform_data" "a" {}\noutput "answer" { value = 42 }';
  const run = await npmStart(context, ['-f', 'mine.yaml'], { 'mine.yaml': manifests(module) });
  await run.untilOutput(/answer = 42/);
  const [line] = await run.untilOutput(/^ *export .*$/m);
  const { stdout } = await execa(`${line}; kubectl tofu list`, { shell: true, cwd: run.cwd, env: { HOME: run.cwd } });
  expect(stdout).toMatch(/mine\s+True\s+True/);
  expect(run.leftovers()).not.toEqual([]);

  run.signalGroup('SIGINT');
  const { all, exitCode } = await run.result();
  expect(exitCode, all).toBe(0);
  expect(run.leftovers()).toEqual([]);
});

test('--once fails with the cause when an apply fails, and still destroys what it made', async (context) => {
  const directory = mkdtempSync(join(tmpdir(), 'npm-start-'));
  context.onTestFinished(() => rmSync(directory, { recursive: true }));
  const module = `
    resource "local_file" "made" {
      filename = "${directory}/made"
      content  = "x"
    }
    resource "terraform_data" "fails" {
      provisioner "local-exec" { command = "test -f \${local_file.made.filename} && exit 7" }
    }`;
  const run = await npmStart(context, ['--once', '-f', 'mine.yaml'], { 'mine.yaml': manifests(module) });
  const { all, exitCode } = await run.result();

  expect(exitCode, all).toBe(1);
  expect(all).toContain('exit status 7');
  expect(all).toContain('Workspace mine did not become Ready.');
  expect(existsSync(join(directory, 'made'))).toBe(false);
  expect(run.leftovers()).toEqual([]);
});

test('fails with the reason when the API server refuses a manifest', async (context) => {
  const run = await npmStart(context, ['-f', 'mine.yaml'], { 'mine.yaml': manifests('').replace('Inline', 'Typo') });
  const { all, exitCode } = await run.result();

  expect(exitCode, all).toBe(1);
  expect(all).toContain('Unsupported value: "Typo"');
  expect(run.leftovers()).toEqual([]);
});

test('leaves nothing behind when it is killed while starting', async (context) => {
  const run = await npmStart(context, []);
  await poll('the API server to start', () => run.leftovers().some((line) => line.includes('kube-apiserver')));

  run.signalGroup('SIGKILL');
  await eventually(async () => expect(await run.leftovers()).toEqual([]));
});

test.for([
  { args: ['-f', 'absent.yaml'], message: 'absent.yaml: no such file' },
  { args: ['--onec'], message: "Unknown option '--onec'" },
])('refuses $args before it starts anything', async ({ args, message }, context) => {
  const { all, exitCode } = await (await npmStart(context, args)).result();

  expect(exitCode, all).toBe(2);
  expect(all).toContain(message);
});

test('each command of the tutorial prints what the tutorial says', { timeout: 300_000 }, async (context) => {
  const run = await npmStart(context, []);
  const [setup] = await run.untilOutput(/^ *export .*$/m);
  const cwd = mkdtempSync(join(run.cwd, 'tutorial-'));
  const commands = commandsOf('docs/tutorial.md');
  expect(commands.length).toBeGreaterThan(20);

  for (const { command, output } of commands) {
    const options = { cwd, env: { HOME: run.cwd }, all: true, reject: false, stdin: 'ignore' } as const;
    const { all, exitCode } = await execa('bash', ['-c', `${setup}\n${command}`], options);
    expect(withoutVariableParts(all), command).toMatch(patternOf(output ?? '...'));
    expect(exitCode, `${command}\n${all}`).toBe(command.startsWith('kubectl tofu diff') ? 1 : 0);
  }
});

/** IDs and ages differ from run to run, and with them the widths of columns. */
function withoutVariableParts(text: string): string {
  return text
    .replace(/\b[0-9a-f]{16}\b/g, 'ID')
    .replace(/\b(\d+[ms])+$/gm, 'AGE')
    .replace(/\s+/g, ' ')
    .trim();
}

/** A line of three dots stands for any text. */
function patternOf(output: string): RegExp {
  const parts = output.split(/^\.\.\.$/m).map((part) => withoutVariableParts(part).replace(/\W/g, '\\$&'));
  return new RegExp(`^${parts.join('.*')}$`);
}
