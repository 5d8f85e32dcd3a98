import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { execa } from 'execa';
import { expect, onTestFinished, test } from 'vitest';
import { poll } from '../../src/dev/cluster/poll.ts';
import { Sandbox } from '../../src/dev/cluster/sandbox.ts';
import { TofuRecorder } from '../../src/dev/provider/tofu-recorder.ts';
import { isAlive } from '../support/processes.ts';

const idle = ['-e', 'setInterval(() => {}, 1000)'];

test('ends its children, and the tofu that they left in another group, and removes its directory', async () => {
  const sandbox = new Sandbox();
  const recorder = new TofuRecorder(sandbox, { tofu: process.execPath });
  const child = sandbox.start(process.execPath, idle);
  const tofu = execa(join(recorder.binDirectory, 'tofu'), idle, { detached: true, reject: false });
  const call = await poll('the call to be recorded', () => recorder.calls()[0]);
  expect(call).toMatchObject({ pid: tofu.pid, args: idle });

  await sandbox.dispose();
  expect((await tofu).signal).toBe('SIGKILL');
  expect(isAlive(child.pid)).toBe(false);
  expect(existsSync(sandbox.directory)).toBe(false);
});

test('says why a program ended before it was up', async () => {
  const sandbox = new Sandbox();
  onTestFinished(() => sandbox.dispose());
  const daemon = sandbox.start(process.execPath, ['-e', 'console.error("bad flag"); process.exit(3)']);

  await expect(daemon.waitUntilUp(() => false)).rejects.toThrow('ended while starting (3):\nbad flag');
});
