import { existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { execa } from 'execa';
import { describe, expect, test } from 'vitest';
import { installCompositeCrd } from '../examples/composite-crd.ts';
import { parseManifests } from '../examples/manifests.ts';
import { DATABASE_MODULE, DATABASE_SETTINGS } from '../support/database-module.ts';
import { eventually, isTofuBefore, useCluster } from '../support/index.ts';
import { pluginWithoutCluster } from '../support/plugin.ts';

const cluster = useCluster({ provider: false, ownApiServer: true });
const NAMES = ['--group', 'db.example.org', '--kind', 'Database'];

const CALLING = 'variable "ref" { default = "v1" }\nmodule "a" { source = "git::file:///a?ref=${var.ref}" }';

async function start(files = {}) {
  const { cwd, run } = await pluginWithoutCluster(cluster.sandbox);
  const write = (more) => {
    for (const [name, text] of Object.entries(more)) {
      mkdirSync(dirname(join(cwd, name)), { recursive: true });
      writeFileSync(join(cwd, name), text);
    }
  };
  write({ 'db/main.tf': DATABASE_MODULE, 'api.yaml': DATABASE_SETTINGS, ...files });
  return { cwd, write, run, generate: (...args) => run(['generate', ...args]) };
}

describe.skipIf(isTofuBefore('1.11'))('generate', () => {
  test('the API server documents the variables, takes the example, and refuses a wrong value', async () => {
    const { cwd, generate } = await start();
    expect(await generate('-f', 'api.yaml', '--out', 'out')).toMatchObject({ exitCode: 0 });
    const asJson = await cluster.kubectl([
      'label',
      '--local',
      'a=b',
      '-o',
      'json',
      '-f',
      join(cwd, 'out/apis/definition.yaml'),
    ]);
    const xrd = JSON.parse(asJson.stdout);
    await installCompositeCrd(cluster, xrd);
    const { properties } = xrd.spec.versions[0].schema.openAPIV3Schema.properties.spec;
    expect(properties.sizeGb.description).toBe('In GiB, as {{ .this }} or ${that} says: "no". \u0085 ``');
    await eventually(async () =>
      expect((await cluster.kubectl(['explain', 'database.spec.multiAz'])).stdout).toMatch(
        /<boolean>.*The module's default is true/s,
      ),
    );

    const [example] = parseManifests(readFileSync(join(cwd, 'out/examples/example.yaml'), 'utf8'));
    const create = (fields) => {
      const input = JSON.stringify({ ...example, spec: { ...example.spec, ...fields } });
      return cluster.kubectl(['create', '--dry-run=server', '-f', '-'], { input });
    };
    await create({ backup: { keepDays: 0, on: false }, tags: {} });
    for (const [fields, message] of [
      [{ sizeGb: '20' }, 'spec.sizeGb in body must be of type number'],
      [{ sizeGb: undefined }, 'spec.sizeGb: Required value'],
      [{ sizeGb: 2 ** 53 + 2 }, 'should be less than or equal to'],
      [{ tags: { a: 1 } }, 'spec.tags.a in body must be of type string'],
      [{ backup: { keep_days: 1 } }, 'unknown field "spec.backup.keep_days"'],
      [{ password: 'a' }, 'unknown field "spec.password"'],
      [{ accountId: 1 }, 'unknown field "spec.accountId"'],
      [{ module: 'a' }, 'unknown field "spec.module"'],
    ])
      await expect(create(fields)).rejects.toThrow(message);
  });

  test('gives the same bytes again, from anywhere, and from files as Windows saves them', async () => {
    const windows = (text) => `\ufeff${text.replaceAll('\n', '\r\n')}`;
    const [plain, other] = [
      await start(),
      await start({ 'db/main.tf': windows(DATABASE_MODULE), 'api.yaml': windows(DATABASE_SETTINGS) }),
    ];
    const { stdout } = await plain.generate('-f', 'api.yaml');
    expect(parseManifests(stdout).map(({ kind }) => kind)).toEqual(['CompositeResourceDefinition', 'Composition']);
    expect(stdout).toContain('12345678901234567890');
    expect((await plain.generate('-f', join(other.cwd, 'api.yaml'))).stdout).toBe(stdout);
  });

  test('a branch or a tag is fixed as the commit that was read', async () => {
    const { cwd, generate } = await start({ 'app/main.tf': 'module "db" { source = "../db" }' });
    const script =
      'git init -q -b main . && git add . && git -c user.name=a -c user.email=a@example.com commit -qm a && git tag v1.0.0 && git rev-parse HEAD';
    const { stdout: commit } = await execa('sh', ['-c', script], { cwd });
    const address = `git::file://${cwd}//db`;
    expect((await generate(`${address}?ref=main`, ...NAMES)).stdout).toContain(`"module": "${address}?ref=${commit}"`);
    expect((await generate(`${address}?ref=v1.0.0`, ...NAMES)).stderr).toContain(`fixed as ${address}?ref=${commit}`);
    expect((await generate(`git::file://${cwd}//app`, ...NAMES)).stderr).toMatch(/calls ..\/db.*entrypoint/);
    expect(await generate(`${address}?ref=v2.0.0`, ...NAMES)).toMatchObject({
      exitCode: 2,
      stderr: expect.stringContaining('no branch, tag or commit "v2.0.0"'),
    });
  });

  test('--check tells an upgrade that keeps the API from one that breaks it, and only the first is written', async () => {
    const { cwd, write, generate } = await start();
    const upgrade = () => generate('-f', 'api.yaml', '--check', 'out', '--out', 'out');
    const definition = () => readFileSync(join(cwd, 'out/apis/definition.yaml'), 'utf8');
    await generate('-f', 'api.yaml', '--out', 'out');
    write({ 'db/more.tf': 'variable "engine" { default = "pg" }' });
    expect(await upgrade()).toMatchObject({ exitCode: 0, stdout: 'Keeps:  spec.engine is new\nThis keeps the API.\n' });
    const kept = definition();
    expect(kept).toContain('engine:');

    write({ 'db/more.tf': 'variable "zone" { type = string }' });
    expect(await upgrade()).toMatchObject({
      exitCode: 1,
      stdout: 'Breaks: spec.engine is removed\nBreaks: spec.zone is new, and required\nThis breaks the API.\n',
    });
    expect(definition()).toBe(kept);
  });

  test.each([
    [{}, ['./absent', ...NAMES], 'cannot read the module ./absent: there is no such directory'],
    [{ 'empty/README.md': '' }, ['empty', ...NAMES], 'it has no .tf or .tofu file'],
    [{ 'db/more.tf': 'variable "a" {' }, ['db', ...NAMES], /Unclosed configuration block.*more.tf line 1/s],
    [{}, ['db', '--group', 'example', '--kind', 'Database'], 'group: it must be a domain'],
    [{}, ['db', '--group', 'db.example.org', '--kind', 'data-base'], 'kind: it must be letters and digits'],
    [{}, ['db', '--kind', 'Database'], 'group: give one'],
    [{}, ['git::https://me:hunter2@127.0.0.1:1/a.git', ...NAMES], /^(?!.*hunter2).*seems to have a credential/],
    [{ 'db/more.tf': 'module "a" { source = "./a" }' }, ['db', ...NAMES], /calls the module .\/a.*--address/],
    [
      { 'db/more.tf': 'variable "crossplane" {}' },
      ['db', ...NAMES],
      /Crossplane's own field.*rename:\n {4}crossplane: crossplaneValue/s,
    ],
    [{ 'api.yaml': `${DATABASE_SETTINGS}hidden: [tags]\n` }, ['-f', 'api.yaml'], 'there is no field hidden'],
    [{ 'db/more.tf': CALLING }, ['db', '--address', '/a', ...NAMES], 'the variable ref says where a module comes from'],
    [
      { 'db/more.tf': 'variable "a" {\n sensitive = true\n default = "b"\n}' },
      ['db', ...NAMES],
      'sensitive variable a has a default',
    ],
    [{ 'db/more.tf': 'locals { a = file("b.json") }' }, ['db', ...NAMES], 'may read other files, by file("b.json")'],
    [{ 'api.yaml': 'a: [' }, ['-f', 'api.yaml'], 'api.yaml is not valid YAML'],
    [{}, ['-f', 'api.yaml', '--check', 'absent'], 'leave out --check the first time'],
  ])('with %j, %j fails clearly and writes nothing', async (files, args, message) => {
    const { cwd, generate } = await start(files);
    const { exitCode, stdout, stderr } = await generate(...args, '--out', 'out');
    expect([exitCode, stdout, existsSync(join(cwd, 'out'))]).toEqual([2, '', false]);
    expect(stderr).toMatch(message);
  });

  test('a variable that chooses code can be fixed, and a directory keeps its kind', async () => {
    const settings = DATABASE_SETTINGS.replace('fix:', 'fix:\n  ref: v2');
    const { generate } = await start({ 'db/more.tf': CALLING.replace('default = "v1"', ''), 'api.yaml': settings });
    expect(await generate('-f', 'api.yaml', '--out', 'out')).toMatchObject({ exitCode: 0 });
    expect((await generate('-f', 'api.yaml', '--out', 'out', '--kind', 'Queue')).stderr).toContain(
      'it has the API databases.db.example.org',
    );
  });

  test('a missing tofu is named', async () => {
    const { cwd, run } = await start();
    expect((await run(['generate', 'db', ...NAMES], { env: { PATH: cwd } })).stderr).toContain(
      'generate needs tofu 1.11 or later: cannot find tofu',
    );
  });

  test.each(['crossplane.yaml', 'examples'])(
    'a file %s that is in the way stays, and nothing is half written',
    async (name) => {
      const { cwd, generate } = await start({ [`out/${name}`]: 'mine' });
      expect(await generate('-f', 'api.yaml', '--out', 'out')).toMatchObject({ exitCode: 2 });
      expect([readdirSync(join(cwd, 'out')), readFileSync(join(cwd, 'out', name), 'utf8')]).toEqual([[name], 'mine']);
    },
  );
});
