import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { delimiter, join } from 'node:path';
import { PassThrough } from 'node:stream';
import { describe, expect, onTestFinished, test } from 'vitest';
import { MOVED_TO } from '../../src/api/annotations.ts';
import { advise } from '../../src/cli/advice.ts';
import { prettyJson, printable } from '../../src/cli/printable.ts';
import { admit, type Incoming, parseIncoming } from '../../src/cli/state-change.ts';
import { type Streams, styled, Terminal } from '../../src/cli/terminal.ts';
import { chooseKubeConfig } from '../../src/kube/config.ts';
import { emptyRecord } from '../../src/state/record/record.ts';
import { compare } from '../../src/state/record/versions.ts';
import { installState } from '../../src/state/transitions/states.ts';

describe('text from elsewhere', () => {
  test.each([
    ['a\x1b[2J\x1b[1;31mb\x9b0m', 'ab'],
    ['a\x1b]52;c;ZWNobw==\x07b', 'ab'],
    ['safe\r\b\x00\u202e\tend\r\n', 'safe\tend\n'],
    ['\x1b]\n- destroy\n\x07', ']\n- destroy\n'],
    ['\x1b\x1b[0m[2J', '[2J'],
  ])('%j is shown as %j', (text, shown) => expect(printable(text)).toBe(shown));

  test('keeps its meaning in JSON', () => {
    const value = '\x1b[2J\x9b\u202e';
    expect(JSON.parse(printable(prettyJson(value)))).toBe(value);
  });

  test.each([
    [true, {}, '\x1b[31mno\x1b[0m\n'],
    [true, { NO_COLOR: '1' }, 'no\n'],
    [false, {}, 'no\n'],
  ])('has only our colour (terminal: %s, %j)', (isTTY, env, written) => {
    const stdout = Object.assign(new PassThrough(), { isTTY });
    new Terminal({ stdout, env } as unknown as Streams).print([styled('red', '\x1b[32mno')]);
    expect(String(stdout.read())).toBe(written);
  });
});

test.each([
  [['*'], ['move', 'acknowledge']],
  [['Observe'], ['acknowledge']],
])('a conflict under the policies %j is answered with %j', (managementPolicies, verbs) => {
  const status = {
    conditions: [{ type: 'UpToDate', status: 'Unknown', reason: 'StateConflict' }],
    atProvider: { hold: { reason: 'StateConflict', token: 't', workspaces: ['other/db'] } },
  };
  const workspace = { metadata: { name: 'db' }, spec: { managementPolicies, forProvider: {} }, status };
  const { steps } = advise({ workspace, command: (verb) => verb, commandOn: (_, verb) => verb });
  expect(steps.map(({ command }) => command)).toEqual(verbs);
});

test.for([
  [undefined, ['logs', 'cancel']],
  [{ reason: 'Applying', until: '2026-01-01T00:00:00Z' }, ['logs']],
])('an apply with the hold %j is answered with %j', ([hold, verbs]) => {
  const status = { conditions: [{ type: 'UpToDate', status: 'False', reason: 'Applying' }], atProvider: { hold } };
  const workspace = { metadata: { name: 'db' }, spec: { managementPolicies: ['*'], forProvider: {} }, status };
  expect(advise({ workspace, command: (verb) => verb }).steps.map(({ command }) => command)).toEqual(verbs);
});

test.for([
  ['StateMissing', {}, 'Only if all that the state lacks is to be made anew'],
  ['StateConflict', {}, 'Or, if nothing is amiss, go on as it is'],
  ['Interrupted', {}, 'Once you have dealt with that'],
  ['WaitingForDependency', {}, 'See why the other is not done'],
  ['WaitingForDependency', { deletionTimestamp: 't' }, 'Delete the other'],
  ['WaitingForDependency', { deletionTimestamp: 't', annotations: { [MOVED_TO]: 'b' } }, 'Create the other'],
])('the last step for %s with %j is "%s"', ([reason, metadata, purpose]) => {
  const hold = reason === 'WaitingForDependency' ? { reason, workspaces: ['b'] } : { reason, token: 't' };
  const status = { conditions: [{ type: 'UpToDate', status: 'False', reason }], atProvider: { hold } };
  const workspace = { metadata, spec: { managementPolicies: ['*'], forProvider: {} }, status };
  const { steps } = advise({ workspace, command: (verb) => verb, commandOn: (_, verb) => verb });
  expect(steps.at(-1).purpose).toContain(purpose);
});

describe('writing state', async () => {
  const file = (fields: object) =>
    parseIncoming(Buffer.from(JSON.stringify({ version: 4, lineage: 'ours', ...fields })));
  const version = ({ lineage, serial, sha256 }: Incoming, bytes = 1) => {
    const blob = { id: sha256, parts: 1, bytes, sha256 };
    return { tofuWorkspace: 'w', lineage, serial, savedAt: 'now', blob };
  };
  const install = (record, added, hasContent) => installState(added, hasContent)(record);
  const current = await file({ serial: 5, outputs: { a: {} } });
  const recordWithCurrent = (bytes?: number) => {
    const record = emptyRecord({ name: 'w' });
    install(record, version(current, bytes), true);
    return record;
  };
  const push = { tofuWorkspace: 'w', isRestore: false, force: false };

  test.each(['', '{"serial": 1', '{"format_version":"1.0"}', '{"version":3,"lineage":"a","serial":1}'])(
    '%j is no state',
    async (text) => expect(await parseIncoming(Buffer.from(text))).toBeUndefined(),
  );

  test.each([
    [{ serial: 5 }, 'serial 5 is not above the current 5', 6],
    [{ serial: 1, lineage: 'other' }, 'its lineage is other', 1],
    [{ serial: 2, version: undefined, encrypted_data: 'x' }, 'serial 2 is not above', 2],
  ])('%j takes --force, and then wins over the copy on disk', async (fields, refusal, serial) => {
    const record = recordWithCurrent();
    await expect(admit(record, await file(fields), push)).rejects.toThrow(refusal);
    const stored = await admit(record, await file(fields), { ...push, force: true });
    install(record, version(stored), true);
    expect(record).toMatchObject({
      nothingToDestroy: false,
      binding: { lineage: stored.lineage },
      states: [{ serial }, {}],
    });
    expect(compare(record, 'w', current, { base: current.sha256, baseSerial: current.serial })).toBe('stale');
  });

  test("a restore raises the state's serial and not a resource's", async () => {
    const earlier = await file({ outputs: { certificate: { value: { serial: 2 } } }, serial: 2 });
    const { content } = await admit(recordWithCurrent(), earlier, { ...push, isRestore: true });
    expect(JSON.parse(String(content))).toEqual({ ...JSON.parse(String(earlier.content)), serial: 6 });
  });

  test('a state that is too large for the history is kept all the same', async () => {
    const record = recordWithCurrent(40 * 1024 * 1024);
    install(record, version(await file({ serial: 6 })), true);
    expect(record.states.map(({ kind, serial }) => `${kind} ${serial}`)).toEqual(['current 6', 'side 5']);
  });
});

test('kubeconfigs are merged and chosen as kubectl does', () => {
  const directory = mkdtempSync(join(tmpdir(), 'kubeconfigs-'));
  onTestFinished(() => rmSync(directory, { recursive: true }));
  const [first, second] = ['first', 'second'].map((name) => {
    const clusters = [{ name: 'shared', cluster: { server: `https://127.0.0.1/${name}` } }];
    const contexts = [{ name, context: { cluster: 'shared' } }];
    writeFileSync(join(directory, name), JSON.stringify({ 'current-context': name, clusters, contexts }));
    return join(directory, name);
  });
  const env = { KUBECONFIG: [first, second].join(delimiter) };
  expect(chooseKubeConfig(env, {}).currentContext).toBe('first');
  expect(chooseKubeConfig(env, { context: 'second' }).getCurrentCluster()?.server).toMatch(/first$/);
  expect(chooseKubeConfig(env, { kubeconfig: second }).getCurrentCluster()?.server).toMatch(/second$/);
  expect(() => chooseKubeConfig(env, { context: 'typo' })).toThrow('no context "typo"');
});

describe('a terminal', () => {
  function terminalWith(typed: string, isTTY = true) {
    const stream = () => Object.assign(new PassThrough(), { isTTY, columns: 10 });
    const [stdin, stdout, stderr] = [stream(), stream(), stream()];
    stdin.end(typed);
    return { terminal: new Terminal({ stdin, stdout, stderr, env: {} }), shown: () => String(stderr.read() ?? '') };
  }

  test.each([
    ['y\n', 'fulfilled'],
    [' YES \r\n', 'fulfilled'],
    ['\n', 'rejected'],
    ['yesterday\n', 'rejected'],
    ['', 'rejected'],
  ])('takes the answer %j as %s', async (typed, status) => {
    expect(await Promise.allSettled([terminalWith(typed).terminal.confirm('Apply?')])).toMatchObject([{ status }]);
  });

  test.each([
    [true, '\r\x1b[K\x1b[?7l012345678\x1b[?7h\r\x1b[Kdone\n'],
    [false, 'done\n'],
  ])('gets a progress line that fits and is erased, and a pipe gets none (TTY: %s)', (isTTY, expected) => {
    const { terminal, shown } = terminalWith('', isTTY);
    terminal.showTransient('0123456789abc');
    terminal.note('done');
    expect(shown()).toBe(expected);
  });
});
