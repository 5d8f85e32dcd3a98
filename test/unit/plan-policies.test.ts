import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { parseImportRequest } from '../../src/api/annotations.ts';
import { checkAddress, checkProvider } from '../../src/policy/engine/allow-lists.ts';
import { evaluate } from '../../src/policy/engine/evaluate.ts';
import { matches, requirementsOf } from '../../src/policy/match.ts';

const subject = {
  name: 'db',
  namespace: 'shop',
  labels: { env: 'prod' },
  configs: [{ kind: 'ClusterProviderConfig', name: 'aws' }],
};

function judge(rule, change, timeoutMs = undefined) {
  const requirements = requirementsOf(
    [{ metadata: { name: 'p' }, spec: { rules: [{ name: 'r', message: 'no', ...rule }] } }],
    subject,
  );
  const changes = [
    { address: 'aws_x.a', type: 'aws_x', change: { actions: ['create'], before: null, after: {}, ...change } },
  ];
  return evaluate({ ...requirements, changes }, timeoutMs)
    .map(({ effect, message }) => `${effect}: ${message}`)
    .join();
}

test.each([
  [{}, true],
  [{ namespaces: ['sh*'] }, true],
  [{ namespaces: ['sh'] }, false],
  [{ configs: ['aws'] }, true],
  [{ configs: ['ProviderConfig/aws'] }, false],
  [{ labelSelector: { matchLabels: { env: 'prod' } } }, true],
  [{ labelSelector: { matchExpressions: [{ key: 'env', operator: 'NotIn', values: ['prod'] }] } }, false],
  [{ labelSelector: { matchExpressions: [{ key: 'tier', operator: 'NotIn', values: ['a'] }] } }, true],
  [{ labelSelector: { matchExpressions: [{ key: 'constructor', operator: 'Exists' }] } }, false],
  [{ namespaces: ['shop'], configs: ['gcp'] }, false],
])('match %j is %s', (match, expected) => expect(matches(match, subject)).toBe(expected));

test('no namespace matches a cluster-scoped Workspace', () => {
  expect(matches({ namespaces: ['*'] }, { ...subject, namespace: undefined })).toBe(false);
});

test.each([
  [undefined, { actions: ['create'] }, true],
  [undefined, { actions: ['delete', 'create'] }, true],
  [undefined, { actions: ['delete'] }, false],
  [undefined, { actions: ['no-op'], importing: { id: 'a' } }, false],
  [undefined, { actions: ['read'] }, false],
  [['update'], { actions: ['create', 'delete'] }, true],
  [['delete'], { actions: ['create', 'delete'] }, true],
  [['delete'], { actions: ['forget'] }, false],
  [['forget'], { actions: ['forget'] }, true],
  [['import'], { actions: ['no-op'], importing: { id: 'a' } }, true],
])('a rule on %j looks at %j: %s', (actions, change, isSeen) => {
  expect(judge({ expression: 'false', ...(actions && { actions }) }, change)).toBe(isSeen ? 'Deny: no' : '');
});

const unknown = {
  after: { size: 5, tags: { a: 'b' }, list: [null, 2] },
  after_unknown: { id: true, tags: { c: true }, list: [true, false] },
};
test.each([
  ['after.size <= 5 && after.size > 4.5', /^$/],
  ["workspace.labels.env == 'prod' && address == 'aws_x.a' && resourceType == 'aws_x' && actions == ['create']", /^$/],
  ["after.id == 'a'", /known only after apply/],
  ["after.id != 'a'", /known only after apply/],
  ["after.tags.c != 'public'", /known only after apply/],
  ['after.list.all(n, n == 2)', /known only after apply/],
  ["after.id == 'a' || after.size == 5", /^$/],
  ["after.id == 'a' && after.size == 6", /^Deny: no$/],
  ["after.tags.exists(name, name == 'c')", /^$/],
  ['after.absent == 1', /^Deny: the expression fails/],
  ['after.size', /^Deny: the expression fails/],
])('%s gives %s', (expression, expected) => expect(judge({ expression }, unknown)).toMatch(expected));

test('onUnknown decides on an unknown value, and never on an error', () => {
  expect(judge({ expression: "after.id == 'a'", onUnknown: 'Allow' }, unknown)).toBe('');
  expect(judge({ expression: "after.id == 'a'", onUnknown: 'Warn' }, unknown)).toMatch(/^Warn/);
  expect(judge({ expression: 'after.absent == 1', onUnknown: 'Allow' }, unknown)).toMatch(/^Deny/);
});

test('an expression that never ends is stopped, and does not pass', () => {
  const after = { text: `${'a'.repeat(100)}!` };
  expect(judge({ expression: "!after.text.matches('^(a+)+$')" }, { after }, 50)).toMatch(
    /^Deny: .*more than the limit/,
  );
});

test.each([
  ['git::https://git.example.com/a.git//b?ref=v1', true],
  ['git::https://token@git.example.com/a.git', true],
  ['git@git.example.com:a/b.git', true],
  ['./child', true],
  ['git::https://git.example.com.evil.test/a.git', false],
  ['git::https://git.example.com@evil.test/a.git', false],
  ['git::https://evil.test/git.example.com/a.git', false],
  ['git::https://evil.test/a.git?x=git.example.com/', false],
  ['terraform-aws-modules/vpc/aws', false],
  ['/mnt/git.example.com/a', false],
])('git.example.com/* allows %s: %s', (address, isAllowed) => {
  expect(checkAddress([{ policy: 'p', sources: ['git.example.com/*'] }], address)).toHaveLength(isAllowed ? 0 : 1);
});

test.each([
  ['*.example.com/*', 'git::https://git.example.com/m.git', true],
  ['*.example.com/*', 'git::https://evil.test/x.example.com/m.git', false],
  ['*.example.com', 'git::https://evil.test/x.example.com', false],
  ['https://*.example.com/*', 'https://evil.test/m.zip?x=.example.com/', false],
  ['git.example.com/*/modules', 'git::https://git.example.com/a/r.git?x=/modules', false],
  ['git.example.com/*?ref=v*', 'git::https://git.example.com/a.git?ref=v1', true],
  ['git.example.com/*?ref=v*', 'git::https://git.example.com/a.git?ref=main', false],
  ['git.example.com', 'git::https://git.example.com/a.git', true],
  ['github.com/acme/vpc', 'github.com/acme/vpc?ref=v1', true],
  ['terraform-aws-modules/*', 'terraform-aws-modules/vpc/aws', true],
  ['*', 'git::https://any.test/a.git', true],
])('%s allows %s: %s', (pattern, address, isAllowed) => {
  expect(checkAddress([{ policy: 'p', sources: [pattern] }], address)).toHaveLength(isAllowed ? 0 : 1);
});

test.each([
  ['registry.opentofu.org/hashicorp/aws', true],
  ['terraform.io/builtin/terraform', true],
  ['evil.test/hashicorp/aws', false],
])('hashicorp/* allows the provider %s: %s', (address, isAllowed) => {
  expect(checkProvider([{ policy: 'p', providers: ['hashicorp/*'] }], address)).toHaveLength(isAllowed ? 0 : 1);
});

describe('an import request', () => {
  test('keeps any key and any ID apart', () => {
    const text = fc.string({ unit: fc.constantFrom(...'a=:,"\\/[]. é') });
    const property = fc.property(text, text, (key, rest) => {
      const request = {
        token: '2026-01-01T00:00:00Z',
        address: `module.a.b.c[${JSON.stringify(key)}]`,
        id: `i${rest}d`,
      };
      expect(parseImportRequest(`${request.token}:${request.address}=${request.id}`)).toEqual(request);
    });
    fc.assert(property, { seed: 16 });
  });

  test.each([
    'a.b=secret',
    '1:a.b',
    '1:a.b=',
    '1:module.a=secret',
    '1:data.a.b=secret',
    '1:a.b,c.d=secret',
    '1:a.b[var.x]=secret',
  ])('%s is refused, and not quoted', (value) => {
    expect(() => parseImportRequest(value)).toThrow(/^its (value|address) must be(?!.*secret)/);
  });
});
