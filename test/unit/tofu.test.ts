import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { Interruption } from '../../src/common/interruption.ts';
import { parseState } from '../../src/runner/protocol/state.ts';
import { isOn, optionsForApply, optionsForPlan, planAlike } from '../../src/runner/tofu/arguments.ts';
import { describeErrors, diagnosticsOfText } from '../../src/runner/tofu/diagnostics.ts';
import { runProcess } from '../../src/runner/tofu/process.ts';
import { readableText } from '../../src/runner/tofu/stream.ts';
import { eventually } from '../support/eventually.ts';
import { isAlive } from '../support/processes.ts';

describe('applyArgs are divided between the plan and its apply', () => {
  test.each([
    [['-target=a.b', '-auto-approve'], ['-target=a.b'], []],
    [['--var', '-lock=false', '-lock=false'], ['--var', '-lock=false'], ['-lock=false']],
    [
      ['-parallelism', '2', '-lock-timeout', '5m'],
      ['-parallelism', '2'],
      ['-parallelism', '2', '-lock-timeout', '5m'],
    ],
    [['-refresh=false', '-exclude=a.b', '-show-sensitive'], ['-refresh=false', '-exclude=a.b'], []],
    [['-unknown'], [], ['-unknown']],
  ])('%j', (args, plan, apply) => {
    expect([optionsForPlan(args), optionsForApply(args)]).toEqual([plan, apply]);
  });

  test.each([
    [['-var', 'a=1'], ['--var=a=1', '-parallelism=2'], true],
    [['-var=a=1', '-var=a=2'], ['-var=a=2', '-var=a=1'], false],
    [[], ['-replace=a.b'], false],
  ])('%j and %j give the same plan: %s', (some, others, alike) => expect(planAlike(some, others)).toBe(alike));

  test.each([
    [['-upgrade'], true],
    [['--upgrade=1'], true],
    [['-upgrade', '-upgrade=false'], false],
    [['-var', '-upgrade'], false],
  ])('%j upgrades: %s', (args, on) => expect(isOn(args, 'upgrade')).toBe(on));
});

test('a log line has no resource ID', () => {
  const hook = { resource: { addr: 'a.b' }, id_value: 'pw' };
  expect(readableText({ '@level': 'info', '@message': 'a.b: Creation complete [id=pw]', hook })).toBe(
    'a.b: Creation complete [id=***]',
  );
});

describe('errors', () => {
  const plain = (diagnostics) => describeErrors(diagnostics, (text) => text, 'plain');
  const at = (line: number, detail: string) => ({
    severity: 'error',
    summary: 'Bad',
    detail,
    range: { filename: 'f.tf', start: { line } },
  });

  test('read the same whatever their order, time and request ID', () => {
    expect(plain([at(10, 'RequestID: 1234-5678-abc'), at(9, 'at 2026-01-01T10:00:00Z')])).toBe(
      plain([at(9, 'at 2026-02-02T11:00:01Z'), at(10, 'RequestID: 9999-0000-def')]),
    );
  });

  test('are bounded, and have no control characters', () => {
    const message = plain(Array.from({ length: 50 }, (_, line) => at(line, '\x1b[31mx\n'.repeat(9000))));
    expect(message).toMatch(/^[^\p{Cc}]{1000,4000}\(and 46 more errors\)$/u);
  });

  test('in plain text lose the quoted source', () => {
    const text = '\nError: Invalid value\n\n  on x.tfvars line 1:\n   1: a = "hunter2"\n\nA number is\nrequired.\n';
    expect(plain(diagnosticsOfText(text))).toMatch(
      /Summary: Invalid value: on x.tfvars line 1: A number is required.$/,
    );
  });
});

test.each(['', '{"version": 4, "resou', '{"serial": 3, "lineage": "l", "encrypted_data": "AA=="}', '{"version": 5}'])(
  '%j is an unknown state, not an empty one',
  async (text) => expect(await parseState(Buffer.from(text))).toBeUndefined(),
);

test.for([
  ['after the grace', 1500],
  ['at once if it is killed meanwhile', 3_600_000],
])('a process that ignores its one interrupt ends with its children %s', async ([, graceMs], { onTestFinished }) => {
  const scratch = mkdtempSync(join(tmpdir(), 'process-'));
  onTestFinished(() => rmSync(scratch, { recursive: true }));
  const [stop, kill] = [new AbortController(), new AbortController()];
  const script = `trap 'echo TERM >> signals; echo interrupted' TERM; sleep 600 & echo $!; while :; do wait; done`;
  let child = 0;
  const exit = await runProcess({
    binary: 'sh',
    args: ['-c', script],
    cwd: scratch,
    scratch,
    env: { PATH: process.env.PATH ?? '' },
    signal: stop.signal,
    kill: kill.signal,
    onLine: (line) => {
      if (child && graceMs > 1500) kill.abort();
      child ||= Number(line);
      stop.abort(new Interruption('timeout', 'enough', graceMs));
    },
  });
  expect(exit).toMatchObject({ killedBy: 'SIGKILL', interruption: { message: 'enough' } });
  expect(readFileSync(join(scratch, 'signals'), 'utf8')).toBe('TERM\n');
  await eventually(() => expect(isAlive(child)).toBe(false));
});

test.each([
  ['plain', '"plain"'],
  ['a"b\\c\n', '"a\\"b\\\\c\\n"'],
  ['${x} %{y} $z', '"$${x} %%{y} $z"'],
  ['é\u00a0\u2028\b😀\u{e0001}', '"é\\u00a0\\u2028\\u0008😀\\U000e0001"'],
])('the key %j is in an address as tofu writes it', async (key, quoted) => {
  const resources = [{ mode: 'managed', type: 'a', name: 'b', instances: [{ index_key: key }] }];
  expect((await parseState(Buffer.from(JSON.stringify({ version: 4, resources })))).resources).toEqual([
    `a.b[${quoted}]`,
  ]);
});
