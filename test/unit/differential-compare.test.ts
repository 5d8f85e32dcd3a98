import { expect, test } from 'vitest';
import { compare, Normalizer, publishedFor } from '../differential/compare.ts';
import { parseState } from '../differential/state.ts';

const [firstId, secondId, thirdId] = [1, 2, 3].map((n) => `00000000-0000-4000-8000-00000000000${n}`);

const STATE = `{
  "outputs": {
    "big": { "value": 12345678901234567890123, "type": "number" },
    "hidden": { "value": { "b": "<", "a": 9007199254740993 }, "type": "dynamic", "sensitive": true }
  },
  "resources": [{
    "mode": "managed", "type": "local_file", "name": "a", "provider": "provider.local",
    "instances": [{
      "index_key": 0, "status": "tainted", "create_before_destroy": true, "dependencies": ["local_file.b"],
      "attributes": { "id": "${firstId}", "filename": "/world/a" },
      "sensitive_attributes": [[{ "type": "get_attr", "value": "content" }]]
    }]
  }]
}`;

async function observe(text = STATE, fields = {}, normalizer = new Normalizer('/world')) {
  const state = await parseState(text);
  const world = { files: { a: 'one' }, ledger: { a: 'destroyed, created' } };
  const published = publishedFor(state.outputs);
  return normalizer.normalize({ outcome: 'succeeded', errors: [], state, ...world, published, ...fields });
}

const pathsOf = (plain, provider) => compare(plain, provider).map(({ path }) => path);

test('sides that differ only in their IDs and directories agree', async () => {
  const other = STATE.replace(firstId, secondId).replace('/world', '/elsewhere');
  expect(compare(await observe(), await observe(other, {}, new Normalizer('/elsewhere')))).toEqual([]);
});

test('an ID that changes on one side alone is a difference', async () => {
  const [plain, provider] = [new Normalizer('/world'), new Normalizer('/world')];
  await observe(STATE, {}, plain);
  await observe(STATE.replace(firstId, secondId), {}, provider);
  expect(
    pathsOf(await observe(STATE, {}, plain), await observe(STATE.replace(firstId, thirdId), {}, provider)),
  ).toEqual(['state > instances > local_file.a[#number 0] > attributes > id']);
});

test.each([
  ['an address', '"index_key": 0', '"index_key": "0"', 'local_file.a[0]'],
  ['an attribute', '/world/a', '/world/b', 'filename'],
  ['a provider address', 'provider.local', 'provider.local.other', 'provider'],
  ['a dependency', '"local_file.b"', '', 'dependencies'],
  ['create_before_destroy', '"create_before_destroy": true,', '', 'create_before_destroy'],
  ['the tainted status', '"status": "tainted",', '', 'status'],
  ['a sensitive attribute', '"content"', '"filename"', 'sensitive_attributes'],
  ['a sensitive output', ', "sensitive": true', '', 'published > status > hidden'],
  ['the last digit of a number', '890123', '890124', 'published > secret > big'],
])('a state that differs in %s is a difference', async (_, from, to, path) => {
  expect(pathsOf(await observe(), await observe(STATE.replace(from, to))).join()).toContain(path);
});

test.each([
  [{ outcome: 'failed' }, 'outcome'],
  [{ files: { a: 'two' } }, 'files > a'],
  [{ files: { a: 'one', b: 'one' } }, 'files > b'],
  [{ ledger: { a: 'created, destroyed' } }, 'ledger > a'],
  [{ failedChecks: { 'check.a': 'no' } }, 'failedChecks'],
])('%j on one side is a difference', async (fields, path) => {
  expect(pathsOf(await observe(), await observe(STATE, fields))).toContain(path);
});

test('a state that opens with another key is a difference', async () => {
  const plain = await observe();
  expect(pathsOf(plain, { ...plain, state: { ...plain.state, encryption: 'key 1' } })).toEqual(['state > encryption']);
});

test('two failures agree only if the provider reports an error of plain tofu', async () => {
  const failing = (error) => observe(STATE, { outcome: 'failed', errors: [error] });
  const plain = await failing('Resource precondition failed');
  expect(pathsOf(plain, await failing('cannot plan: Resource precondition failed: no'))).toEqual([]);
  expect(pathsOf(plain, await failing('cannot plan: unavailable provider'))).toEqual(['errors']);
});

test('the status may round a number, and the connection Secret may not', async () => {
  expect((await observe()).published).toEqual({
    status: { big: '#number 1.2345678901234568e+22' },
    secret: { big: '12345678901234567890123', hidden: '{"a":9007199254740993,"b":"\\u003c"}' },
  });
});
