import { readdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { signalProcess } from '../../src/runner/system/signals.ts';
import { isAlive } from '../support/processes.ts';
import { ChartServer } from './chart-server.ts';
import { Module, newRelay, requiring, type Verdict } from './rig.ts';

const twice = (verdict: Verdict): Verdict[] => [verdict, verdict];
const failure = (text: string | RegExp): Verdict => ({ error: expect.stringMatching(text) });
const VALIDATION = /^(Prepare|Validate)ProviderConfig$/;

describe.each([
  { title: 'protocol 6', pin: 'helm', other: 'oldHelm', schema: /\.6$/ },
  { title: 'protocol 5 without GetProviderSchemaOptional', pin: 'oldHelm', other: 'helm', schema: /\.5$/ },
] as const)('$title', ({ pin, other, schema }) => {
  const module = new Module();
  const schemas = join(module.directory, 'schemas');
  const server = new ChartServer(module);
  // One configuration is in the module, and the other comes from the environment.
  const text = (): string => `
provider "helm" {}
provider "helm" {
  alias                  = "west"
  repository_config_path = "${server.settings('west')}/repositories.yaml"
  repository_cache       = "${server.settings('west')}"
}
data "helm_template" "east" {
  name  = "east"
  chart = "repo/chart"
}
data "helm_template" "west" {
  provider = helm.west
  name     = "west"
  chart    = "repo/chart"
}
output "east" { value = data.helm_template.east.manifest }
output "west" { value = data.helm_template.west.manifest }
`;
  const configure = (): string => {
    module.env.HELM_REPOSITORY_CACHE = server.settings('east');
    module.env.HELM_REPOSITORY_CONFIG = `${server.settings('east')}/repositories.yaml`;
    return text();
  };
  // A schema is stored as a file named by its content, and a link whose longer name ends in the protocol.
  const storedAs = (link: unknown): unknown[] => [expect.stringMatching(/^[0-9a-f]+$/), link];
  const stored = (): string[] => readdirSync(schemas).sort((a, b) => a.length - b.length);
  const validations = (): string[] => module.calls.flat().filter((call) => VALIDATION.test(call));

  beforeAll(async () => {
    module.relay = newRelay({ directory: schemas });
    await server.start();
    await module.apply(requiring(pin) + configure());
  });
  afterAll(() => server.close());

  test('both plans find a clean module clean', async () => {
    expect(await module.both()).toEqual(twice([]));
    expect(stored()).toEqual(storedAs(expect.stringMatching(schema)));
    expect(validations()).not.toEqual([]);
  });

  test('both find drift behind one alias only, which has a process of its own', async () => {
    server.values.west = 'drifted';
    expect(await module.both()).toEqual(twice(['output.west']));
    server.values.west = 'b';

    const configured = module.calls.filter((calls) => calls.some((call) => call.startsWith('Configure')));
    expect(configured.map((calls) => calls.filter((call) => call === 'ReadDataSource').length)).toEqual([1, 1]);
    expect(validations()).toEqual([]);
    for (const calls of module.calls) expect(calls.indexOf('GetProviderSchema')).toBe(pin === 'helm' ? -1 : 0);
    expect(module.pids.filter(isAlive)).toEqual([]);
  });

  test('both fail on revoked credentials, and work with the rotated ones', async () => {
    server.password = 'second';
    expect(await module.both()).toEqual(twice(failure('401')));
    module.write('main.tf', requiring(pin) + configure());
    expect(await module.both()).toEqual(twice([]));
    expect(validations()).not.toEqual([]);
  });

  test('both fail when the plugin crashes in a read', async () => {
    server.onRequest = () => {
      for (const pid of module.pids.filter(isAlive)) signalProcess(pid, 'SIGKILL');
    };
    expect(await module.both()).toEqual(twice(failure(/./)));
    server.onRequest = undefined;
  });

  test('both go by the new version after the lock file changes, in schema and protocol', async () => {
    const before = stored();
    await module.init(requiring(other) + text());
    expect(await module.both()).toEqual(twice([]));
    expect(stored().filter((name) => !before.includes(name))).toEqual(storedAs(expect.not.stringMatching(schema)));
    expect(validations()).not.toEqual([]);
  });
});

describe.each(['tofu', 'oldTofu'] as const)('protocol 5 with %s', (binary) => {
  test('both plans agree on managed resources and provider functions, clean and drifted', async () => {
    const module = new Module();
    module.binary = binary;
    await module.apply(`${requiring('local', 'time')}
resource "local_file" "note" {
  filename = "note.txt"
  content  = provider::time::rfc3339_parse("2030-01-02T03:04:05Z").year
}
output "has_folder" { value = provider::local::direxists("folder") }
`);
    expect(await module.both()).toEqual(twice([]));
    rmSync(join(module.directory, 'note.txt'));
    module.write('folder/file', '');
    expect(await module.both()).toEqual(twice(['local_file.note', 'output.has_folder']));
    expect(module.calls.flat()).not.toContain('GetProviderSchema');
  });
});
