import fc from 'fast-check';
import { join as shellWords } from 'shlex';
import { describe, expect, test } from 'vitest';
import { stringify as yaml } from 'yaml';
import { Matcher } from '../../src/common/masking/matcher.ts';
import { Redactor } from '../../src/common/masking/redactor.ts';
import { describeErrors } from '../../src/runner/tofu/diagnostics.ts';

function masking(content: string | Buffer): (text: string) => string {
  const redactor = new Redactor();
  redactor.addContent(content);
  return (text) => redactor.mask(text);
}

describe('masking', () => {
  test.each([
    ['password = "s3cr\\"et-pw" # note', 'got s3cr"et-pw for password', 'got *** for password'],
    ['{"user": {"token": "abc"}}', 'token abc in abcdef', 'token *** in abcdef'],
    ['[default]\r\nkey = AKIAEXAMPLE\r\n', 'bad AKIAEXAMPLE.', 'bad ***.'],
    ['cert = <<E\nline-one-of-key\nE', 'near line-one-of-key', 'near ***'],
    ['pin = 48151623', 'pin 48151623', 'pin ***'],
    ['https://bob:tok-en@host\n', 'sent tok-en', 'sent ***'],
    ['p@ss word\n', 'p%40ss%20word cEBzcyB3b3Jk 7040737320776f7264', '*** *** ***'],
    ['true', 'true', 'true'],
    ['пароль', 'с паролем пароль', 'с паролем ***'],
    ['!@#$%', 'got !@#$% here', 'got *** here'],
    ['p!ss w(r)d', 'p%21ss+w%28r%29d', '***'],
    ['cafe\u0301-secret', 'caf\u00e9-secret', '***'],
    ['a = "abcdefgh12"\nb = "12345678xyz"', 'abcdefgh12345678xyz', '***'],
    ['{\n  "a": "one-value"\n}', '} {', '} {'],
    ['{"config": "{\\"token\\": \\"inner-one\\"}"}', 'token inner-one', 'token ***'],
    ['a = "pre$${fix}\\U0001F600"', 'pre${fix}😀', '***'],
    ["export KEY='it'\\''s-secret' # note", "it's-secret", '***'],
    ['KEY="line-one\nline-two"', 'line-one, line-two', '***, ***'],
    ["key: 'it''s-secret'", "it's-secret", '***'],
    ['users:\n- {name: bob, token: flow-token}', 'flow-token', '***'],
    ['[a]\nkey = pa"ss-word ; note', 'pa"ss-word', '***'],
    ['machine h login bob password hunter22', 'bob hunter22', 'bob ***'],
    ['h:5432:db:bob:hun\\:ter', 'hun:ter', '***'],
    ['https://bob:hun%40ter@host', 'hun@ter', '***'],
    [Buffer.from('\ufeffkey = "wide-secret"', 'utf16le'), 'wide-secret', '***'],
    [Buffer.from([0xff, 0, 0x80, 1, 2, 3]), '/wCAAQID', '***'],
    [
      '',
      'https://h/m.zip?api_key=S&code=T https://u:/S@h/r https://u:pa@S/x@h/r',
      'https://h/m.zip?api_key=***&code=*** https://***@h/r https://***@h/r',
    ],
    ['', 'https://h:8443/r.git?ref=pkg@1.0', 'https://h:8443/r.git?ref=pkg@1.0'],
    ['', 'https://u:p@h/x?ref=1&sshkey=QUJD ssh://git@h', 'https://***@h/x?ref=1&sshkey=*** ssh://git@h'],
  ])('with the secret %j', (content, text, masked) => expect(masking(content)(text)).toBe(masked));

  const secret = fc
    .array(fc.oneof(fc.string({ maxLength: 3 }), fc.string({ unit: 'grapheme', maxLength: 2 }), fc.constant('\n')))
    .map((pieces) => `start${pieces.join('')}end`);
  const formats = {
    alone: (value: string) => `${value}\r\n`,
    JSON: (value: string) => JSON.stringify({ a: [value] }, null, 2),
    HCL: (value: string) => `# it's\na = ${JSON.stringify(value).replace(/([$%])\{/g, '$1$1{')}\n`,
    shell: (value: string) => `# it's\nexport A=${shellWords([value])}\nB=1\n`,
    YAML: (value: string) => yaml({ a: { b: value }, c: 1 }),
    'YAML in single quotes': (value: string) => yaml({ a: [value] }, { defaultStringType: 'QUOTE_SINGLE' }),
  };

  test.each(Object.entries(formats))('no value in %s survives', (_, write) => {
    const property = fc.property(secret, (value) => {
      expect(masking(write(value))(`before ${value} after`)).toBe('before *** after');
    });
    fc.assert(property, { seed: 7, numRuns: 300 });
  });

  test.each([76, 64])('base64 in lines of %d is masked line by line', (width) => {
    const value = Array.from({ length: 40 }, (_, n) => `k${n}x`).join('');
    const lines = btoa(`${value}\n`).match(new RegExp(`.{1,${width}}`, 'g'));
    expect(lines.map(masking(value)).join(' ')).toMatch(/^(\*\*\* )+\*\*\*=*$/);
  });

  test('no part of a long secret is left at either end of an error', () => {
    const value = Array.from({ length: 5000 }, (_, n) => `k${n}x`).join('');
    const diagnostic = { severity: 'error', summary: 'Bad', detail: `got ${value} here` };
    expect(describeErrors([diagnostic], masking(value), 'plain')).not.toMatch(/k\d|\dx/);
  });

  // Each of these would run for hours, and so past the test's time, if it took more than linear time.
  const aliases = Array.from({ length: 40 }, (_, n) => `a${n + 1}: &a${n + 1} [*a${n}, *a${n}]`).join('\n');
  test.each([
    ['aliases', `a0: &a0 the-secret\n${aliases}`],
    ['unclosed quotes', `a = "the-secret"\nb = ${'\\"'.repeat(200_000)}`],
    [
      'lines that begin alike',
      `the-secret\n${Array.from({ length: 120 }, (_, n) => `${'0'.repeat(8 + n)}1`).join('\n')}`,
    ],
    ['nesting', `["the-secret", ${'['.repeat(100_000)}${']'.repeat(100_000)}]`],
  ])('a file with many %s is read', (_, content) => expect(masking(content)('the-secret')).toBe('***'));
});

test('the matcher covers exactly what a search for each text would', () => {
  const letters = (minLength: number, maxLength: number) =>
    fc.string({ unit: fc.constantFrom('a', 'b'), minLength, maxLength, size: 'max' });
  const property = fc.property(
    fc.array(letters(8, 10), { maxLength: 40, size: 'max' }),
    letters(0, 80),
    (texts, text) => {
      const covered = [...text].map((char, at) =>
        texts.some((each) => text.slice(Math.max(at + 1 - each.length, 0), at + each.length).includes(each))
          ? '*'
          : char,
      );
      const matcher = new Matcher();
      matcher.add(texts);
      expect(matcher.replace(text, '*')).toBe(covered.join('').replace(/\*+/g, '*'));
    },
  );
  fc.assert(property, { seed: 7 });
});
