import fc from 'fast-check';
import { expect, test } from 'vitest';
import { holdOf } from '../../src/cli/hold.ts';
import { normalizeArguments } from '../../src/cli/options.ts';
import { prettyJson, printable } from '../../src/cli/printable.ts';
import { admit, parseIncoming } from '../../src/cli/state-change.ts';

const holds = (...args) => fc.assert(fc.property(...args), { seed: 8 });
const hostile = fc.string({ unit: fc.constantFrom(...'\x1b\x07\x9b\u202e\r\n[]\\;0m a') });

test('no text reaches a terminal with a control in it, and no line is lost', () => {
  holds(hostile, (text) => {
    const shown = printable(text);
    expect(shown.replaceAll('\n', '')).not.toMatch(/[\p{Cc}\p{Cf}]/u);
    expect([shown.split('\n').length, JSON.parse(prettyJson(text))]).toEqual([text.split('\n').length, text]);
  });
});

test("kubectl's forms of a flag are split, and any other argument stays", () => {
  holds(fc.constantFrom('-n', '-o', '-l'), fc.string(), (flag, value) => {
    expect(normalizeArguments([`${flag}=${value}`, `x${value}`, '--yes=false'])).toEqual([flag, value, `x${value}`]);
  });
});

test("the value that release 1.0 asks for is read, whatever a resource's address says before it", () => {
  holds(fc.string(), fc.stringMatching(/^[\w-]{1,40}$/), fc.constantFrom('', '. More'), (address, value, rest) => {
    const ask = 'annotate the Workspace with opentofu.upbound.io/approve=';
    const message = `it deletes x["${ask}${address}"]. To go on, ${ask}${value}${rest}`;
    expect(holdOf({ status: { conditions: [{ type: 'UpToDate', message }] } }).planId).toBe(value);
  });
});

test("raising a state's serial changes nothing else, however it is laid out", async () => {
  const property = fc.asyncProperty(
    fc.nat(9),
    fc.jsonValue(),
    fc.constantFrom(0, 2, '\t'),
    async (serial, value, indent) => {
      const outputs = { o: { value: [{ serial }, value] } };
      const text = JSON.stringify({ outputs, version: 4, serial, lineage: 'l' }, null, indent);
      const record = { states: [{ kind: 'current', tofuWorkspace: 'w', lineage: 'l', serial: 20 }] };
      const { content } = await admit(record, await parseIncoming(Buffer.from(text)), {
        tofuWorkspace: 'w',
        isRestore: true,
      });
      expect(JSON.parse(String(content))).toEqual({ ...JSON.parse(text), serial: 21 });
    },
  );
  await fc.assert(property, { seed: 8 });
});
