import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { open } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { duration } from '../../src/api/common.ts';
import { parseDuration } from '../../src/common/duration.ts';
import { parseExact, requireShallow, stringifyExact } from '../../src/common/json.ts';
import { readJson } from '../../src/common/json-stream.ts';
import { maskAddresses } from '../../src/common/masking/redactor.ts';
import { asPlainUtf8 } from '../../src/common/text.ts';
import { keyOf, nameOf } from '../../src/kube/objects.ts';
import { parseFlags } from '../../src/process/flags.ts';
import { parseState } from '../../src/runner/protocol/state.ts';
import { readStateHeader } from '../../src/runner/protocol/state-files.ts';
import { optionsForApply, optionsForPlan } from '../../src/runner/tofu/arguments.ts';
import { diagnosticsOfText, TofuError } from '../../src/runner/tofu/diagnostics.ts';
import { LineFollower } from '../../src/runner/tofu/follow.ts';
import { withoutChecksums, withoutProviders } from '../../src/runner/tofu/lock-file.ts';
import { changesInPlan, stateInPlan } from '../../src/runner/tofu/plan-file.ts';
import { problemOf } from '../../src/runner/tofu/problems.ts';
import { parseMessage } from '../../src/runner/tofu/stream.ts';
import { compareVersions, satisfies } from '../../src/runner/tofu/versions.ts';
import { decodeRecord, emptyRecord, encodeRecord } from '../../src/state/record/record.ts';
import { zip } from '../servers/archives.ts';

const holds = (...args) => fc.assert(fc.property(...args), { seed: 8 });
const text = fc.string({ unit: 'grapheme' });
const word = fc.stringMatching(/^[a-z][a-z0-9-]{0,10}$/);

test('exact JSON reads what JSON.parse does, with or without a long number in it', () => {
  holds(fc.json(), fc.bigInt({ min: 2n ** 60n, max: 2n ** 90n }), (json, long) => {
    const value = JSON.parse(json);
    expect(JSON.parse(stringifyExact(parseExact(`[${json},${long}]`)))[0]).toEqual(value);
  });
});

test('an output with a key named __proto__ keeps it', () => {
  const json = '{"__proto__":{"a":1},"n":9007199254740993}';
  expect(stringifyExact(parseExact(json))).toBe(json);
});

test('every duration that the CRD accepts is a positive one', () => {
  const pattern = new RegExp(duration('').meta().pattern);
  holds(fc.stringMatching(pattern), (accepted) => parseDuration(accepted) > 0);
});

test('a bind address comes back as host and port, from a flag or its variable', () => {
  const host = fc.oneof(fc.constant(''), fc.ipV4(), fc.ipV6(), fc.domain());
  holds(host, fc.nat(65_535), (name, port) => {
    const address = `${name.includes(':') ? `[${name}]` : name}:${port}`;
    const env = { CROSSPLANE_OPENTOFU_PROVIDER_HEALTH_PROBE_BIND_ADDRESS: `${address}\r\n` };
    const { metricsBindAddress, healthProbeBindAddress } = parseFlags([`--metrics-bind-address=${address}`], env, '1');
    expect([metricsBindAddress, healthProbeBindAddress]).toEqual(Array(2).fill({ host: name || undefined, port }));
  });
});

test('a saved plan that is damaged is left to tofu, and never misread', async ({ onTestFinished }) => {
  const path = join(mkdtempSync(join(tmpdir(), 'plan-')), 'plan');
  onTestFinished(() => rmSync(dirname(path), { recursive: true }));
  const property = fc.asyncProperty(
    fc.nat(),
    fc.uuid(),
    fc.nat(),
    fc.uint8Array(),
    async (serial, lineage, cut, noise) => {
      const state = JSON.stringify({ version: 4, serial, lineage });
      const whole = zip({
        tfplan: `\b\x03${Buffer.from(noise).toString('latin1')}`,
        tfstate: state,
        'tfstate-prev': '{"version":4}',
      });
      writeFileSync(path, whole);
      expect(await stateInPlan(path)).toMatchObject({ serial, lineage });
      await expect(changesInPlan(path)).resolves.toBeOneOf([undefined, expect.any(Array)]);
      writeFileSync(path, whole.subarray(0, cut % whole.length));
      expect([await stateInPlan(path), await changesInPlan(path)]).toEqual([undefined, undefined]);
    },
  );
  await fc.assert(property, { seed: 8, numRuns: 50 });
});

test('a key and its name convert both ways', () => {
  holds(
    fc.option(word, { nil: undefined }),
    word,
    (namespace, name) => void expect(nameOf(keyOf({ namespace, name }))).toEqual({ namespace, name }),
  );
});

test('text comes back the same from any encoding that an editor saves', () => {
  holds(text, (content) => {
    const marked = `\ufeff${content}`;
    for (const saved of [
      Buffer.from(marked),
      Buffer.from(marked, 'utf16le'),
      Buffer.from(marked, 'utf16le').swap16(),
    ]) {
      expect(asPlainUtf8(saved).toString()).toBe(content);
    }
  });
});

test('no value of an option is ever taken for an option', () => {
  const option = fc.tuple(
    fc.constantFrom('var', 'target', 'replace'),
    fc.oneof(text, fc.constantFrom('-json', '-lock=false')),
    fc.boolean(),
  );
  holds(fc.array(option), (options) => {
    const args = options.flatMap(([name, value, apart]) => (apart ? [`-${name}`, value] : [`--${name}=${value}`]));
    expect([optionsForPlan(args), optionsForApply(args)]).toEqual([args, []]);
  });
});

test('a version meets the constraints that its order implies', () => {
  const version = fc.tuple(fc.nat(2), fc.nat(12), fc.nat(12));
  holds(version, version, (ours, theirs) => {
    const [a, b] = [ours.join('.'), theirs.join('.')];
    const order = Math.sign(ours.reduce((sum, part, place) => sum + (part - theirs[place]) * 100 ** (2 - place), 0));
    expect(Math.sign(compareVersions(a, b))).toBe(order);
    expect(['<', '=', '>'].map((operator) => satisfies(a, `${operator} ${b}`))).toEqual([
      order < 0,
      order === 0,
      order > 0,
    ]);
  });
});

test('a state that is cut short is never read as a state', async () => {
  const property = fc.asyncProperty(
    fc.jsonValue(),
    fc.double({ min: 0, max: 0.999, noNaN: true }),
    async (value, share) => {
      const whole = Buffer.from(
        JSON.stringify({ version: 4, serial: 1, lineage: 'l', outputs: { o: { value } }, resources: [] }),
      );
      const cut = whole.subarray(0, whole.length * share);
      expect((await parseState(whole)).serial).toBe(1);
      expect([await parseState(cut), await readStateHeader(cut), await readJson(cut, true, 0)]).toEqual([
        undefined,
        undefined,
        undefined,
      ]);
    },
  );
  await fc.assert(property, { seed: 8 });
});

test('a streamed document gives the wanted parts as a whole one does, wherever its chunks end', async () => {
  const value = fc.oneof(fc.jsonValue({ stringUnit: 'binary' }), fc.constant('\ufeffé😀'));
  const property = fc.asyncProperty(
    fc.array(fc.tuple(value, value)),
    fc.integer({ min: 1, max: 30 }),
    async (pairs, size) => {
      const items = pairs.map(([wanted, other]) => ({ other, wanted, more: { other } }));
      const content = Buffer.from(
        `{"n": 12345678901234567890123, "other": 1, "items": ${JSON.stringify(items, null, 1)}}\n `,
      );
      async function* chunks() {
        for (let at = 0; at < content.length; at += size) yield content.subarray(at, at + size);
      }
      const read = await readJson(chunks(), { n: true, items: { '*': { wanted: true } } }, 0);
      const kept = JSON.stringify(items.map(({ wanted }) => ({ wanted })));
      expect(stringifyExact(read)).toBe(`{"n":12345678901234567890123,"items":${kept}}`);
    },
  );
  await fc.assert(property, { seed: 8 });
});

test('a failure to read a document is not taken for one that is no JSON', async () => {
  async function* failing() {
    yield Buffer.from('{"a": ');
    throw new Error('input/output error');
  }
  for (const nativeBytes of [0, 100])
    await expect(readJson(failing(), true, nativeBytes)).rejects.toThrow('input/output');
});

test.for([
  [200, true],
  [201, false],
  [100_000, false],
])('a value that is nested %i deep is read, and accepted: %s', async ([depth, isAccepted]) => {
  const json = `${'['.repeat(depth)}1234567890123456789${']'.repeat(depth)}`;
  for (const value of [parseExact(json), await readJson(Buffer.from(json), true, 0)]) {
    expect(stringifyExact(value) === json).toBe(depth < 256);
    if (isAccepted) requireShallow('it', value);
    else expect(() => requireShallow('it', value)).toThrow('it is nested deeper than the limit of 200 levels');
  }
});

test('digits within a string stay text beside a long number, however many escapes come first', () => {
  const json = `["${'\\"'.repeat(500_000)}: 12345678901234567890",12345678901234567890]`;
  expect(stringifyExact(parseExact(json)) === json).toBe(true);
});

test('a record with a flipped bit is read as it was, or refused', () => {
  const record = emptyRecord({ name: 'a' });
  holds(fc.nat(), fc.nat(7), (place, bit) => {
    const content = encodeRecord(record);
    content[place % content.length] ^= 1 << bit;
    let read: unknown;
    try {
      read = decodeRecord(content);
    } catch (error) {
      return void expect(error.message).toContain('damaged');
    }
    expect(read).toEqual(record);
  });
});

test('any line of output is a message, and any error text is diagnostics', () => {
  holds(
    fc.oneof(
      text,
      text.map((rest) => `{"@level"${rest}`),
    ),
    (line) => {
      expect(parseMessage(line)['@message']).toBe(line);
      for (const { summary } of diagnosticsOfText(`Error: ${line}`)) expect(line).toContain(summary);
    },
  );
});

test("a lock is read from tofu's words for it", () => {
  holds(
    fc.uuid(),
    word,
    fc.date({ min: new Date(0), max: new Date('2200-01-01'), noInvalidDate: true }),
    (id, user, date) => {
      const created = date.toISOString().replace('T', ' ').replace('Z', '456789 +0000 UTC');
      const detail = `Lock Info:\n  ID:        ${id}\n  Path:      \n  Operation: apply\n  Who:       ${user}@h\n  Created:   ${created}\n`;
      const error = new TofuError(
        '',
        [{ severity: 'error', summary: 'Error acquiring the state lock', detail }],
        Date.now(),
      );
      expect(problemOf(error).tofu.lock).toEqual({
        id,
        who: `${user}@h`,
        operation: 'apply',
        createdAt: date.getTime(),
        isOwnAttempt: false,
      });
    },
  );
});

test('editing a lock file touches only what it should', () => {
  const block = (name: string, hashes = '  hashes = [\n    "h1:x=",\n  ]\n') =>
    `provider "r/n/${name}" {\n  version = "1.0.0"\n${hashes}}\n`;
  holds(fc.uniqueArray(word, { minLength: 1 }), ([dropped, ...kept]) => {
    const names = [...kept, dropped].sort();
    const file = names.map((name) => block(name)).join('');
    expect(withoutProviders(file, [`r/n/${dropped}`])).toBe(
      kept
        .sort()
        .map((name) => block(name))
        .join(''),
    );
    expect(withoutChecksums(file)).toBe(names.map((name) => block(name, '')).join(''));
  });
});

test('no password or query value survives in an address', () => {
  holds(word, fc.stringMatching(/^[\w!$*+/:=@-]{0,12}$/), (user, rest) => {
    const address = `git::https://${user}:CANARY${rest}CANARY@host/repo?ref=v1&${user}_=CANARY`;
    expect(maskAddresses(address)).toBe(`git::https://***@host/repo?ref=v1&${user}_=***`);
  });
});

test('lines come out whole, wherever the writer pauses', async ({ onTestFinished }) => {
  const directory = mkdtempSync(join(tmpdir(), 'follow-'));
  onTestFinished(() => rmSync(directory, { recursive: true }));
  const line = fc.string({ unit: 'grapheme', minLength: 1 }).filter((each) => !each.includes('\n'));
  const property = fc.asyncProperty(fc.array(line), fc.integer({ min: 3, max: 40 }), async (lines, chunk) => {
    const [file, content, seen] = [await open(join(directory, 'out'), 'w+'), Buffer.from(lines.join('\n')), []];
    const follower = new LineFollower(file, (each) => seen.push(each));
    for (let at = 0; at < content.length; at += chunk) {
      await file.write(content.subarray(at, at + chunk));
      await follower.readUpTo(content.length);
    }
    follower.endLine();
    await file.close();
    expect(seen).toEqual(lines);
  });
  await fc.assert(property, { seed: 8, numRuns: 30 });
});
