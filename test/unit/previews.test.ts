import { buffer } from 'node:stream/consumers';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { asMarkdown } from '../../src/cli/diff-markdown.ts';
import { parseManifests } from '../../src/cli/manifests.ts';
import { withReplaced } from '../../src/common/content.ts';
import { stringifyExact } from '../../src/common/json.ts';
import { limitFor } from '../../src/pods/placement.ts';
import { maskPlan } from '../../src/runner/tofu/masked-plan.ts';
import { stateOf } from '../../src/workspace/preview/live.ts';

describe('manifests', () => {
  const specOf = (yaml) => stringifyExact(parseManifests(`apiVersion: v1\nkind: A\nspec: ${yaml}`, 'a.yaml')[0].spec);

  test.each([
    ['[no, on, "no", 2026-01-01, 12:30, 010, 1.5]', '[false,true,"no","2026-01-01","12:30",8,1.5]'],
    ['9007199254740993', '9007199254740993'],
    ['{a: &a {b: 1}, c: {<<: *a}}', '{"a":{"b":1},"c":{"b":1}}'],
    ['|\r\n  a\r\n  b\r\n', '"a\\nb\\n"'],
  ])('%j is read as kubectl reads it', (yaml, json) => expect(specOf(yaml)).toBe(json));

  test('any JSON is read as itself', () => {
    const value = fc
      .jsonValue({ maxDepth: 3 })
      .filter((each) => !/\d{16}|e[-+]\d|__proto__|"<<"/.test(JSON.stringify(each)));
    fc.assert(
      fc.property(value, (each) => specOf(JSON.stringify(each)) === JSON.stringify(each)),
      { seed: 16 },
    );
  });

  test('empty documents are skipped, and lists are opened', () => {
    const text = '---\n# nothing\n---\n{apiVersion: v1, kind: List, items: [{apiVersion: v1, kind: A}]}\n---\n';
    expect(parseManifests(text, 'a.yaml').map(({ kind }) => kind)).toEqual(['A']);
  });

  test('an error says where it is, and does not quote the file', () => {
    expect(() => parseManifests('password: hunter2: x\n', 'a.yaml')).toThrow(
      /^a.yaml is not valid YAML: .* at line 1, column \d+$/,
    );
  });
});

test('a path is replaced wherever the chunks of a state are cut', async () => {
  const chunks = fc.array(fc.string({ unit: fc.constantFrom('/', 'a', 'b', '/ab') }));
  const property = fc.asyncProperty(chunks, async (texts) => {
    const content = (async function* () {
      for (const text of texts) yield Buffer.from(text);
    })();
    expect(String(await buffer(withReplaced(content, '/ab/', '/new/')))).toBe(
      texts.join('').replaceAll('/ab/', '/new/'),
    );
  });
  await fc.assert(property, { seed: 16 });
});

test('a JSON plan loses what is marked on either side, the prior state and the configuration', () => {
  const change = {
    before: { a: 'secret', b: 'kept' },
    after: { a: 'secret' },
    before_sensitive: {},
    after_sensitive: { a: true },
  };
  const resources = [{ values: { a: ['kept', 'secret'] }, sensitive_values: { a: [false, true] } }];
  const masked = JSON.stringify(
    maskPlan({
      variables: { a: { value: 'secret' }, b: { value: 'kept' } },
      configuration: { root_module: { variables: { a: { sensitive: true, default: 'secret' } } } },
      prior_state: { a: 'secret' },
      planned_values: {
        outputs: { a: { sensitive: true, value: 'secret' } },
        root_module: { child_modules: [{ resources }] },
      },
      resource_changes: [{ change }],
      resource_drift: [{ change }],
      output_changes: { a: { before: 'secret', after: 'secret', before_sensitive: true, after_sensitive: false } },
    }),
  );
  expect([masked.match(/secret/g), masked.match(/kept/g).length]).toEqual([null, 4]);
});

describe('the state of a preview', () => {
  const object = { metadata: { uid: 'u' }, spec: {} };
  const ready = { ...object, status: { conditions: [{ type: 'Ready', status: 'True' }] } };
  const states = [{ kind: 'current', tofuWorkspace: 'db' }];
  test.each([
    ['new', {}, undefined, 'nowhere', false],
    ['not applied yet', { uid: 'u' }, object, 'nowhere', false],
    ['kept', { states, binding: { applied: true } }, object, 'content', true],
    ['an orphan', { states, binding: { applied: true } }, undefined, 'content', true],
    ['under another external name', { binding: { applied: true } }, object, 'nowhere', true],
    ['in a backend', { binding: { applied: true, hasBackend: true } }, object, 'backend', true],
    ["another provider's", {}, ready, 'backend', true],
    [
      'a name whose state has moved',
      { states, moved: { to: 'b' }, binding: { applied: true } },
      undefined,
      'nowhere',
      false,
    ],
  ])('%s', (_, record, live, from, isExpected) => {
    expect(stateOf({ states: [], ...record }, live, 'db')).toMatchObject({ from, isExpected });
  });
});

test('Pods for previews and for real runs have separate limits', () => {
  const pods = (count, isPreview) => Array.from({ length: count }, (_, team) => ({ team, state: 'busy', isPreview }));
  const limit = (isPreview, others) =>
    limitFor({ team: 'a', teamNamespace: 'a', isTenantConfig: false, isPreview }, others, 8)?.limit;
  expect([limit(false, pods(8, true)), limit(true, pods(8, false)), limit(true, pods(2, true))]).toEqual([
    undefined,
    undefined,
    'all',
  ]);
});

describe('a comment', () => {
  const result = (name, text) => ({
    name,
    result: 'Changes',
    plan: { summary: '+1 ~0 -0', resources: [], omitted: 0, text },
    violations: [],
    failedChecks: [],
    notes: [text],
  });

  test.each([1, 20, 300])('on %i large plans fits into what GitHub takes', (count) => {
    const results = Array.from({ length: count }, (_, index) => result(`w${index}`, '  + a = "b"\n'.repeat(6000)));
    const comment = asMarkdown(results, []).join('\n');
    expect(comment.length).toBeLessThan(65_536);
    expect(comment).toContain('[the rest does not fit in a comment]');
  });

  test('keeps any text inside its fences', () => {
    const text = fc.string({ unit: fc.constantFrom('`', '```', '\n', '\x1b[0m', '@all') }).map((each) => `@${each}`);
    const property = fc.property(text, (each) => {
      const outside = asMarkdown([result('a', each)], [])
        .join('\n')
        .split(/^ *`{4,}\w* *$/m)
        .filter((_, index) => index % 2 === 0);
      expect([outside.length, outside.join().includes('@')]).toEqual([3, false]);
    });
    fc.assert(property, { seed: 16 });
  });
});
