import { readdirSync, readFileSync } from 'node:fs';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import { crdFiles } from '../../package/crds.ts';
import { formatDuration, parseDuration } from '../../src/common/duration.ts';
import { canonicalJson, parseExact, stringifyExact } from '../../src/common/json.ts';
import { truncate } from '../../src/common/text.ts';

const seeded = { seed: 20_261_225 };

describe('crds/', () => {
  test('is what `npm run crds` would write', () => {
    const onDisk = readdirSync('crds').map((name) => [name, readFileSync(`crds/${name}`, 'utf8')]);
    expect(Object.fromEntries(onDisk)).toEqual(crdFiles());
  });

  test('describes every field', () => {
    const undescribed = (schema, path: string): string[] =>
      Object.entries((schema.items ?? schema).properties ?? {}).flatMap(([name, field]) => [
        ...(field.description || name === 'metadata' ? [] : [`${path}.${name}`]),
        ...undescribed(field, `${path}.${name}`),
      ]);
    const files = Object.entries(crdFiles());
    expect(files).toHaveLength(8);
    expect(
      files.flatMap(([name, text]) => undescribed(parse(text).spec.versions[0].schema.openAPIV3Schema, name)),
    ).toEqual([]);
  });
});

describe('durations', () => {
  test.each([
    ['0', 0],
    ['1h30m', 5_400_000],
    ['1.5s', 1500],
    ['.5m', 30_000],
    ['300ms', 300],
    ['1w1d', 691_200_000],
    ['-5s', -5000],
    ['10', undefined],
    ['', undefined],
    ['1 m', undefined],
    ['5minutes', undefined],
  ])('%j is %s ms', (text, ms) => expect(parseDuration(text)).toBe(ms));

  test('what is formatted parses back', () => {
    fc.assert(
      fc.property(fc.nat(10_000_000), (seconds) => parseDuration(formatDuration(seconds * 1000)) === seconds * 1000),
      seeded,
    );
  });
});

describe('JSON', () => {
  test('any integer survives a round trip', () => {
    fc.assert(
      fc.property(fc.bigInt(), (n) => stringifyExact(parseExact(`{"a":[${n}]}`)) === `{"a":[${n}]}`),
      seeded,
    );
  });

  test('canonical text sorts keys as bytes and keeps the value', () => {
    expect(canonicalJson({ b: 1, 10: 2, 9: 3, '😀': 4, '～': 5, a: undefined })).toBe(
      '{"10":2,"9":3,"b":1,"～":5,"😀":4}',
    );
    fc.assert(
      fc.property(
        fc.json(),
        (text) => void expect(JSON.parse(canonicalJson(JSON.parse(text)))).toEqual(JSON.parse(text)),
      ),
      seeded,
    );
  });
});

test('truncation never splits a character', () => {
  expect(truncate('ab😀cd', 4)).toBe('ab…');
});
