import { readFileSync } from 'node:fs';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { tofuWorkspaceFiles } from '../../package/tofu-workspace.ts';
import { apiOf } from '../../src/generate/api.ts';
import { changesBetween } from '../../src/generate/compatibility.ts';
import { documentsOf } from '../../src/generate/documents.ts';
import { camelCase } from '../../src/generate/field-names.ts';
import { pinned } from '../../src/generate/module.ts';
import { settingsOf } from '../../src/generate/settings.ts';
import { asYaml } from '../../src/generate/yaml.ts';

const settings = (more = {}) => settingsOf({ module: '.', group: 'a.example.org', kind: 'Thing', ...more });
const location = { source: 'Inline', module: '#' };

test.each(Object.entries(tofuWorkspaceFiles()))(
  'examples/configuration/%s is what `npm run crds` writes',
  (name, text) => {
    expect(readFileSync(`examples/configuration/${name}`, 'utf8')).toBe(text);
  },
);

test.each(
  Object.entries({
    size_gb: 'sizeGb',
    'dash-ed': 'dashEd',
    AWS_REGION: 'awsRegion',
    Name: 'name',
    ipv6_2: 'ipv62',
    keepThis: 'keepThis',
    _: '_',
  }),
)('%s is the field %s', (name, field) => expect(camelCase(name)).toBe(field));

test.each(
  Object.entries({ Database: 'databases', Policy: 'policies', Gateway: 'gateways', Redis: 'redises', VPC: 'vpcs' }),
)('the plural of %s is %s', (kind, plural) => expect(settings({ kind }).plural).toBe(plural));

test.each([
  ['git::https://example.com/a.git//b', 'git::https://example.com/a.git//b?ref=abc'],
  ['git@example.com:a/b.git?depth=1&ref=main', 'git@example.com:a/b.git?ref=abc&depth=1'],
  ['github.com/a/b?ref=v1.2.0', 'github.com/a/b?ref=abc'],
  ['a/b/aws?version=~>5.0', 'a/b/aws?version=abc'],
  ['https://example.com/a.zip', 'https://example.com/a.zip'],
])('%s is fixed as %s', (address, expected) => expect(pinned(address, 'abc')).toBe(expected));

const module = {
  variables: {
    a_b: { type: 'string' },
    needed: { type: 'number', required: true },
    key: { type: 'string', sensitive: true, default: 'hunter2' },
    rules: { type: ['list', ['object', { from_port: 'number', note: 'string' }, ['note']]] },
  },
  outputs: { host_name: {}, token: { sensitive: true } },
};

test.each([
  [{}, 'aB needed keySecretRef rules', 'hostName'],
  [{ expose: ['needed'] }, 'needed', 'hostName'],
  [{ hide: ['rules', 'output.host_name'], fix: { needed: 0, key: { name: 'a', key: 'b' } } }, 'aB', ''],
  [
    { secrets: ['a_b'], rename: { key: 'login', 'output.host_name': 'host' } },
    'aBSecretRef needed loginSecretRef rules',
    'host',
  ],
])('with %j the fields are %s', (more, fields, outputs) => {
  const api = apiOf(module, settings(more));
  expect([api.spec, api.outputs].map(({ properties }) => Object.keys(properties).join(' '))).toEqual([fields, outputs]);
  expect(JSON.stringify(api)).not.toContain('hunter2');
});

test.each([
  [{ hide: ['needed'] }, 'needed has no default'],
  [{ hide: ['aB'] }, 'hide has aB, which the module does not have'],
  [{ expose: ['needed'], fix: { needed: 1 } }, 'also hidden or fixed'],
  [{ fix: { a_b: 1.1 } }, 'fix.a_b must be a string'],
  [{ fix: { rules: [{ fromPort: 1 }] } }, 'fix.rules.0 has no attribute fromPort'],
  [{ fix: { rules: [{}] } }, 'fix.rules.0.from_port is missing'],
  [{ fix: { needed: null } }, 'fix.needed has no value'],
  [{ fix: { needed: Infinity } }, 'must be a finite number'],
  [{ address: '../a' }, 'address: it must be a module address'],
  [{ fix: { key: 'hunter2' } }, 'must be the {name, key} of a Secret'],
  [{ rename: { a_b: 'deletionPolicy' } }, 'would both be the field deletionPolicy'],
  [{ rename: { 'rules.note': 'fromPort' } }, 'rules.note and rules.from_port would both be'],
  [{ rename: { 'rules.port': 'a' } }, 'rename has rules.port'],
  [{ forProvider: { module: 'a' } }, 'there is no field forProvider.module'],
  [{ forProvider: { requireApproval: 'Yes' } }, 'forProvider.requireApproval: '],
  [{ group: `${'a'.repeat(55)}.org` }, 'longer than the 63 characters'],
])('%j is refused: %s', (more, message) => expect(() => apiOf(module, settings(more))).toThrow(message));

const object = (attributes, ...optional) => ({ type: ['map', ['object', attributes, optional]] });
test.each([
  [{ type: 'string' }, { type: 'string', description: 'new' }, []],
  [{ required: true }, {}, []],
  [{ default: 1 }, { default: 2 }, ['Keeps the default of spec.a was 1, and is 2']],
  [{}, { required: true }, ['Breaks spec.a is now required']],
  [{ type: 'string' }, { type: 'number' }, ['Breaks spec.a was a string, and is a number']],
  [{ type: ['list', 'string'] }, { type: ['set', 'string'] }, []],
  [{ type: ['list', 'string'] }, { type: ['tuple', ['string']] }, ['Breaks spec.a was a list, and is a list of 1']],
  [
    { sensitive: true, type: 'string' },
    { sensitive: true, type: ['map', 'string'] },
    ['Breaks spec.aSecretRef was a Secret with a string, and is a Secret with a map(string)'],
  ],
  [
    object({ b_c: 'bool' }),
    { ...object({ b_c: 'bool' }), default: { k_1: { b_c: true } } },
    ['Keeps the default of spec.a was null, and is {"k_1":{"bC":true}}'],
  ],
  [{}, { sensitive: true }, ['Breaks spec.a is removed', 'Keeps spec.aSecretRef is new']],
  [object({ b: 'bool' }), object({ b: 'bool', c: 'bool' }, 'c'), ['Keeps spec.a[*].c is new']],
  [object({ b: 'bool' }, 'b'), object({ b: 'bool' }), ['Breaks spec.a[*].b is now required']],
])('from %j to %j: %j', (before, after, expected) => {
  const [old, now] = [before, after].map((a) => documentsOf({ location, variables: { a } }, settings()).definition);
  expect(changesBetween(old, now).map(({ isBreaking, text }) => `${isBreaking ? 'Breaks' : 'Keeps'} ${text}`)).toEqual(
    expected,
  );
});

test('an output that goes, and another version, break the API', () => {
  const before = documentsOf({ location, outputs: { a: {} } }, settings()).definition;
  const changes = changesBetween(before, documentsOf({ location }, settings({ version: 'v1' })).definition);
  expect(changes).toMatchObject([
    { isBreaking: true, text: expect.stringContaining('/v1alpha1') },
    { isBreaking: true, text: 'status.outputs.a is removed' },
  ]);
});

test("any text in a module stays text, in the YAML and in the template's data", () => {
  const text = fc.string({ unit: fc.constantFrom(...'a `"\\\n\r\t:#-\u0085\u2028\u001b', '{{', '}}', '${', 'no') });
  const property = fc.property(text, (each) => {
    const { composition } = documentsOf({ location: { ...location, module: each } }, settings());
    const { template } = parse(asYaml(composition), { version: '1.1' }).spec.pipeline[0].input.inline;
    expect(JSON.parse(template.split('`')[1]).forProvider.module).toBe(each);
    expect(parse(asYaml({ each }), { version: '1.1' })).toEqual({ each });
  });
  fc.assert(property, { seed: 17 });
});
