import { EventEmitter } from 'node:events';
import { mkdirSync, mkdtempSync, readdirSync, rmSync, truncateSync, utimesSync, writeFileSync } from 'node:fs';
import { open } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { BinaryWriter, WireType } from '@bufbuild/protobuf/wire';
import fc from 'fast-check';
import { afterAll, describe, expect, test, vi } from 'vitest';
import { addWords } from '../../src/runner/relay/module-text.ts';
import { lockedPackages } from '../../src/runner/relay/packages.ts';
import { ProcessGroup } from '../../src/runner/relay/process-group.ts';
import { fieldsOf } from '../../src/runner/relay/protobuf.ts';
import { isValid } from '../../src/runner/relay/protocol.ts';
import { Relay } from '../../src/runner/relay/relay.ts';
import { cutSchema } from '../../src/runner/relay/schema-file.ts';
import { SchemaStore } from '../../src/runner/relay/schemas.ts';
import { crashesIn, watchForCrash } from '../../src/runner/tofu/crashes.ts';

const root = mkdtempSync(join(tmpdir(), 'relay-'));
afterAll(() => rmSync(root, { recursive: true }));
const seeded = { seed: 8, numRuns: 50 };
const MIB = 2 ** 20;

type Field = [number: number, value: number | Uint8Array];

function message(...fields: Field[]): Uint8Array {
  const writer = new BinaryWriter();
  for (const [number, value] of fields) {
    if (typeof value === 'number') writer.tag(number, WireType.Varint).uint32(value);
    else writer.tag(number, WireType.LengthDelimited).bytes(value);
  }
  return writer.finish();
}

function framed(...fields: Field[]): Buffer {
  const frame = Buffer.concat([Buffer.alloc(5), message(...fields)]);
  frame.writeUInt32BE(frame.length - 5, 1);
  return frame;
}

/** A directory in which these providers are locked and installed. */
function installed(lockFile: string, names: string[], bytes = 0): [directory: string, dataDirectory: string] {
  const directory = mkdtempSync(join(root, 'module-'));
  writeFileSync(join(directory, '.terraform.lock.hcl'), lockFile);
  for (const name of names) {
    const platform = `${process.platform}_${process.arch.replace('x64', 'amd64')}`;
    const path = join(directory, 'providers', 'r.test/n', name, '1.0.0', platform);
    mkdirSync(path, { recursive: true });
    writeFileSync(join(path, `terraform-provider-${name}`), '');
    truncateSync(join(path, `terraform-provider-${name}`), bytes);
  }
  return [directory, directory];
}

const lockBlock = (name: string, comment = '') =>
  `provider "r.test/n/${name}" {\n  ${comment}\n  version = "1.0.0"\n  hashes = [\n    "h1:${name}//=",\n  ]\n}\n`;
const bytes = fc.uint8Array({ maxLength: 300 });
const severities = fc.array(fc.constantFrom(0, 1, 2, 2, 2), { maxLength: 3 });

test('protobuf fields come back by number and in order', () => {
  const property = fc.property(fc.array(fc.tuple(fc.integer({ min: 1, max: 20 }), bytes)), (fields) => {
    const read = fieldsOf(message(...fields));
    for (let wanted = 1; wanted <= 20; wanted++)
      expect(read(wanted)).toEqual(fields.filter(([number]) => number === wanted).map(([, value]) => value));
  });
  fc.assert(property, seeded);
});

test.each([
  ['providerValidation', 2, 1],
  ['blockValidation', 1, 2],
] as const)('a %s is kept only if it is whole and has nothing but warnings', (kind, diagnostics, other) => {
  const property = fc.property(severities, bytes, fc.nat(), (levels, text, cut) => {
    const reply = framed([other, text], ...levels.map((level): Field => [diagnostics, message([2, text], [1, level])]));
    const compressed = Buffer.concat([Buffer.of(1), reply.subarray(1)]);
    expect([reply, reply.subarray(0, cut % reply.length), compressed].map((each) => isValid(kind, each))).toEqual([
      levels.every((level) => level === 2),
      false,
      false,
    ]);
  });
  fc.assert(property, seeded);
});

async function cut(content: Buffer, types: string[] = []) {
  writeFileSync(join(root, 'schema'), content);
  const file = await open(join(root, 'schema'));
  return cutSchema(file, new Set(types))
    .catch((error) => error.message)
    .finally(() => file.close());
}

test('cutting a schema drops the types that are not wanted, and changes nothing else', async () => {
  const name = fc.constantFrom('a', 'a_b', 'c', 'long'.repeat(40));
  const size = fc.oneof({ arbitrary: fc.nat(300), weight: 9 }, fc.nat(400_000));
  const entries = fc.array(fc.tuple(fc.constantFrom(1, 2, 3, 5, 7, 8, 200), name, size));
  const property = fc.asyncProperty(entries, entries, fc.array(name), async (schema, identities, types) => {
    const reply = (all: typeof schema, maps: number[]): Buffer =>
      framed(
        ...all
          .filter(([number, key]) => !maps.includes(number) || types.includes(key))
          .map(([number, key, size]): Field => [number, message([1, Buffer.from(key)], [2, Buffer.alloc(size, key)])]),
      );
    const result = await cut(Buffer.concat([reply(schema, []), reply(identities, [])]), types);
    expect([result.schema.equals(reply(schema, [2, 3, 8])), result.identities.equals(reply(identities, [1]))]).toEqual([
      true,
      true,
    ]);
  });
  await fc.assert(property, seeded);
});

test('a schema gives its capability, unless it has an error or is cut short', async () => {
  const others = fc.array(fc.tuple(fc.constantFrom(1, 2, 3, 5, 7, 200), bytes));
  const property = fc.asyncProperty(others, fc.nat(1), severities, fc.nat(), async (fields, optional, levels, at) => {
    const diagnostics = levels.map((level): Field => [4, message([1, level])]);
    const content = Buffer.concat([framed(...fields, [6, message([1, 1], [2, optional])], ...diagnostics), framed()]);
    const answer = await cut(content);
    const isSound = levels.every((level) => level === 2);
    expect(answer.isOptional ?? answer).toBe(isSound ? optional === 1 : 'the schema came with an error');
    expect(await cut(content.subarray(0, at % content.length))).toEqual(expect.any(String));
  });
  await fc.assert(property, seeded);
});

const inChunks = (text: string, size: number): string[] => text.match(new RegExp(`.{1,${size}}`, 'gs')) ?? [];

test('words are found wherever the chunks of a file end', async () => {
  const pairs = fc.array(fc.tuple(fc.stringMatching(/^[a-z_-]{1,9}$/), fc.constantFrom('"', ' ', '.', '\r\n', 'é')));
  const property = fc.asyncProperty(pairs, fc.integer({ min: 1, max: 20 }), async (all, size) => {
    const words = new Set(['']);
    await addWords(words, inChunks(all.flat().join(''), size));
    expect(words).toEqual(new Set(['', ...all.map(([word]) => word)]));
  });
  await fc.assert(property, seeded);
});

test("a crash is found among a plugin's logs wherever the chunks end, and only at the start of a line", () => {
  const start = fc.constantFrom('panic: ', 'fatal error: ');
  const property = fc.property(start, fc.integer({ min: 1, max: 40 }), fc.nat(2), (words, size, logs) => {
    const stderr = Object.assign(new EventEmitter(), { setEncoding: () => stderr });
    const crash = watchForCrash('plugin', stderr);
    const print = (text: string) => inChunks(text, size).map((chunk) => stderr.emit('data', chunk));
    print(`{"@message":"no ${words}here"}\n`.repeat(logs));
    expect(crash()).toBe('');
    print(`${words}boom\n\n${'a line of the stack\n'.repeat(1000)}`);
    expect(crashesIn(crash())).toMatchObject([{ summary: 'The plugin plugin crashed', detail: `${words}boom` }]);
    expect([crash().length < 17_000, crash().endsWith('stack\n\n')]).toEqual([true, true]);
  });
  fc.assert(property, seeded);
});

test("a lock file's comments and line ends change nothing", async () => {
  const names = fc.uniqueArray(fc.stringMatching(/^[a-z]{1,8}$/), { maxLength: 3 });
  const remark = fc.constantFrom('version = "6.6.6"', '"h1:forged="', '}', '"', '');
  const comment = fc
    .tuple(fc.constantFrom('# %', '// %', '/*\n%\n*/'), remark)
    .map(([form, text]) => form.replace('%', text));
  const property = fc.asyncProperty(names, comment, fc.constantFrom('\n', '\r\n'), async (providers, text, end) => {
    const lockFile = providers.map((name) => lockBlock(name, text).replaceAll('\n', end)).join('');
    expect(await lockedPackages(...installed(lockFile, providers))).toMatchObject(
      providers.map((name) => ({ address: `r.test/n/${name}`, lockedHashes: [`h1:${name}//=`] })),
    );
  });
  await fc.assert(property, seeded);
});

describe.each([0, 1])('%i past the limit', (past) => {
  const fetch = (store: SchemaStore, reply = framed()) =>
    store.get('new', new Set(), async () => ({
      protocol: 6,
      call: (method) => [method.endsWith('Schema') ? reply : framed()],
      stop: async () => {},
    }));

  test.each([
    ['16,384 files', Array(16_382 + past).fill(0)],
    // The link to the new schema has 32 bytes.
    ['256 MiB of schemas', [256 * MIB - 2 * framed().length - 32 + past]],
  ])('of %s', async (_, sizes) => {
    const directory = mkdtempSync(join(root, 'schemas-'));
    for (const [n, size] of sizes.entries()) {
      writeFileSync(join(directory, `old-${n}`), '');
      truncateSync(join(directory, `old-${n}`), size);
      utimesSync(join(directory, `old-${n}`), n, n);
    }
    await fetch(new SchemaStore(directory));
    expect([readdirSync(directory).length, readdirSync(directory).includes('old-0')]).toEqual([
      sizes.length + 2 - past,
      !past,
    ]);
  });

  test('of 64 MiB for one schema', async () => {
    const reply = framed([1, new Uint8Array(64 * MIB - 10 + past)]);
    const [{ reason }] = await Promise.allSettled([fetch(new SchemaStore(mkdtempSync(join(root, 'schemas-'))), reply)]);
    expect([reply.length, reason?.message]).toEqual([
      64 * MIB + past,
      past ? 'the schema is over the limit of 64 MiB' : undefined,
    ]);
  });

  test('of 16 MiB, below which no provider is relayed', async () => {
    const [directory, dataDirectory] = installed(lockBlock('a'), ['a'], 16 * MIB - past);
    const selected = await new Relay({ directory: root }).select({ directory, dataDirectory, env: { HOME: root } });
    expect(selected).toHaveLength(1 - past);
  });

  test('of 60 bytes for TMPDIR', async ({ onTestFinished }) => {
    const parent = mkdtempSync('/tmp/'.padEnd(54 + past, 'x'));
    onTestFinished(() => rmSync(parent, { recursive: true }));
    vi.stubEnv('TMPDIR', parent);
    const group = await ProcessGroup.open(new AbortController().signal).finally(() => vi.unstubAllEnvs());
    await group.close();
    expect(group.directory.startsWith(parent)).toBe(!past);
  });
});
