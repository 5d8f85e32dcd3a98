import { writeFileSync } from 'node:fs';
import { execa } from 'execa';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { stringify } from 'yaml';
import type { Manifest } from '../../src/dev/cluster/api-client.ts';
import { Sandbox } from '../../src/dev/cluster/sandbox.ts';
import { examplePath, firstOf, parseManifests, readExample } from '../examples/manifests.ts';
import { functions, startFunctions } from './functions.ts';
import { findPrograms } from './programs.ts';

const sandbox = new Sandbox();
const database = firstOf('composite/database.yaml');

beforeAll(async () => {
  await startFunctions(sandbox, '--insecure');
  const running = readExample('install/functions.yaml').map((manifest) => {
    const { name } = manifest.metadata;
    const annotations = {
      'render.crossplane.io/runtime': 'Development',
      'render.crossplane.io/runtime-development-target': `passthrough:///127.0.0.1:${functions.find((one) => one.name === name)?.port}`,
    };
    return stringify({ ...manifest, metadata: { name, annotations } });
  });
  writeFileSync(sandbox.path('functions.yaml'), running.join('---\n'));
});
afterAll(() => sandbox.dispose());

async function cli(...args: string[]): Promise<string> {
  return (await execa(findPrograms('cli').cli, args, { env: { HOME: sandbox.directory }, extendEnv: false })).stdout;
}

async function render(composite: Manifest, observed?: Manifest): Promise<Manifest[]> {
  writeFileSync(sandbox.path('composite.yaml'), stringify(composite));
  if (observed) writeFileSync(sandbox.path('observed.yaml'), stringify(observed));
  const output = await cli(
    'render',
    sandbox.path('composite.yaml'),
    examplePath('configuration/composition.yaml'),
    sandbox.path('functions.yaml'),
    `--xrd=${examplePath('configuration/definition.yaml')}`,
    ...(observed ? [`--observed-resources=${sandbox.path('observed.yaml')}`] : []),
  );
  return parseManifests(output);
}

test.each([
  ['new', undefined],
  ['ready', 'ready'],
  ['failed', 'failed'],
  ['held', 'held'],
])('renders a %s database as its fixture says', async (name, observed) => {
  const rendered = (await render(database, observed && firstOf(`render/${observed}.yaml`))).map((manifest) =>
    stringify(manifest, { lineWidth: 0 }),
  );
  await expect(rendered.join('---\n')).toMatchFileSnapshot(examplePath(`render/${name}.expected.yaml`));
});

test('a verdict on an earlier spec is Pending', async () => {
  const [composite] = await render({ ...database, spec: { module: '# changed' } }, firstOf('render/ready.yaml'));
  expect(composite).toHaveProperty('status.upToDate', 'Pending');
});

test('the error of an earlier spec is not shown while the new one is being planned', async () => {
  const observed = firstOf('render/failed.yaml');
  observed.metadata.generation = 2;
  const upToDate = observed.status.conditions.find(({ type }) => type === 'UpToDate');
  Object.assign(upToDate, { status: 'Unknown', reason: 'Planning', observedGeneration: 2 });
  const [composite] = await render(database, observed);
  expect(composite).toHaveProperty('status.upToDate', 'Planning');
  expect(composite).not.toHaveProperty('status.message');
});

test('passes on approvals, acknowledgements and moves, and no other annotation', async () => {
  const passed = {
    'opentofu.upbound.io/approve': '0123456789012345',
    'opentofu.upbound.io/acknowledge': 'a", "b": "c',
    'opentofu.upbound.io/moved-from': 'old',
    'opentofu.upbound.io/moved-to': 'team/new',
  };
  const annotations = { ...passed, 'opentofu.upbound.io/forget': '1:a.b' };
  const [, workspace] = await render({ ...database, metadata: { ...database.metadata, annotations } });
  const ours = Object.entries(workspace.metadata.annotations).filter(([name]) => name.startsWith('opentofu.'));
  expect(Object.fromEntries(ours)).toEqual(passed);
});

test('external names differ between teams, fit a label, and can be chosen', async () => {
  const externalName = async (namespace: string, name: string, spec = {}) => {
    const [, workspace] = await render({ ...database, metadata: { namespace, name }, spec: { module: '#', ...spec } });
    return workspace?.metadata.annotations?.['crossplane.io/external-name'];
  };
  expect(await externalName('a-b', 'c')).not.toBe(await externalName('a', 'b-c'));
  const long = await externalName('n'.repeat(50), `${'x'.repeat(40)}1`);
  expect(long).toHaveLength(63);
  expect(long).not.toBe(await externalName('n'.repeat(50), `${'x'.repeat(40)}2`));
  expect(await externalName('a', 'b', { externalName: 'default' })).toBe('default');
});

test.each([
  ['old', 'default.old'],
  ['team/old', 'team.old'],
  ['/old', 'old'],
])('with moved-from %s, the external name is %s', async (from, expected) => {
  const annotations = { 'opentofu.upbound.io/moved-from': from };
  const [, workspace] = await render({ ...database, metadata: { ...database.metadata, annotations } });
  expect(workspace.metadata.annotations['crossplane.io/external-name']).toBe(expected);
});

test('a Workspace that has a state keeps its external name', async () => {
  const observed = firstOf('render/ready.yaml');
  Object.assign(observed.metadata.annotations, {
    'crossplane.io/external-name': 'default.old',
    'opentofu.upbound.io/last-state': '1',
  });
  const [composite, workspace] = await render(database, observed);
  expect([composite.status.externalName, workspace.metadata.annotations['crossplane.io/external-name']]).toEqual([
    'default.old',
    'default.old',
  ]);
});

test('hands every other field to the Workspace', async () => {
  const varFiles = [{ source: 'SecretKey', format: 'JSON', secretKeyRef: { name: 'inputs', key: 'a.json' } }];
  const forProvider = {
    source: 'Remote',
    module: 'git::https://git.example.com/m?ref=v1&depth=1',
    entrypoint: 'a',
    maxApplyAttempts: 3,
    driftPolicy: 'Report',
    varsFrom: [{ workspaceRef: { name: 'network' } }],
    varFiles,
  };
  const providerConfigRef = { kind: 'ProviderConfig', name: 'team' };
  const spec = { ...forProvider, providerConfigRef, connectionSecretName: 'mine', deletionPolicy: 'Orphan' };
  const [, workspace] = await render({ ...database, spec });
  expect(workspace?.spec).toEqual({
    forProvider,
    providerConfigRef,
    writeConnectionSecretToRef: { name: 'mine' },
    managementPolicies: ['Observe', 'Create', 'Update', 'LateInitialize'],
  });
});

test('the CLI builds the Configuration too', async () => {
  const root = `--package-root=${examplePath('configuration')}`;
  const noExamples = `--examples-root=${sandbox.makeDirectory('none')}`;
  await cli('xpkg', 'build', root, noExamples, `--package-file=${sandbox.path('configuration.xpkg')}`);
});
