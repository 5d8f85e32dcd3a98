import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { execa } from 'execa';
import { beforeAll, describe, expect, test } from 'vitest';
import { ensureTools, eventually, isAlive, namespacedScope, useCluster } from '../support/index.ts';
import { requestIn, stored } from '../support/records.ts';
import { blocked, deleted, EXTERNAL_NAME, loseDisk, recheck, settled, setUp } from '../support/steps.ts';
import { type Backend, startBackends } from './backends.ts';

const cluster = useCluster();
let backends: Record<string, Backend>;
beforeAll(async () => {
  const started = await startBackends(cluster.sandbox);
  backends = started.backends;
  return started.stop;
}, 900_000);

describe.each(['s3 with a lock file', 's3 with DynamoDB', 'pg', 'http'])('%s', (name) => {
  async function prepare(externalName = 'default') {
    const { tenant, ledger } = await setUp(cluster, namespacedScope);
    const configuration = backends[name].configuration(tenant.namespace);
    const options = { config: await tenant.config({ configuration }), annotations: { [EXTERNAL_NAME]: externalName } };
    const cwd = cluster.tempDirectory();
    /** Plain tofu on the same state, as someone at a terminal would run it. */
    const byHand = async (module: string) => {
      const { tofu, cliConfig } = await ensureTools(['tofu']);
      writeFileSync(join(cwd, 'main.tf'), configuration + module);
      const env = {
        PATH: process.env.PATH,
        HOME: cwd,
        TF_CLI_CONFIG_FILE: cliConfig,
        AWS_EC2_METADATA_DISABLED: 'true',
      };
      const run = (...args: string[]) => execa(tofu, args, { cwd, env, extendEnv: false });
      await run('init');
      return run;
    };
    return { ledger, byHand, create: (module: string) => tenant.workspace({ module }, options) };
  }

  test('is created, changed on a new disk and destroyed', async () => {
    const externalName = name === 'http' ? 'default' : 'named';
    const { ledger, byHand, create } = await prepare(externalName);
    const workspace = await create(ledger.resource('a'));
    await settled(workspace);
    await loseDisk(workspace);
    await workspace.update({ module: ledger.resource('a') + ledger.resource('b') });
    await settled(workspace);
    const tofu = await byHand('');
    await tofu('workspace', 'select', externalName).catch(() => expect(name).toBe('http'));
    expect((await tofu('state', 'list')).stdout).toBe('terraform_data.a\nterraform_data.b');
    expect((await stored(cluster, workspace)).record.states).toEqual([]);
    await deleted(workspace);
    expect(ledger.entries.toSorted()).toEqual(['+a', '+b', '-a', '-b']);
    const left = await tofu(...(name === 'http' ? ['state', 'list'] : ['workspace', 'list']));
    expect(left.stdout).not.toMatch(/named|terraform_data/);
  });

  test("waits for someone else's lock, and goes on when it is released", async () => {
    const { ledger, byHand, create } = await prepare();
    const workspace = await create(ledger.resource('a'));
    await settled(workspace);
    const theirs = ledger.resource('a') + ledger.slowResource('theirs');
    const applying = (await byHand(theirs))('apply', '-auto-approve');
    await ledger.untilStarted('theirs');
    await workspace.update({ module: theirs + ledger.resource('b') });
    const message = await blocked(workspace, 'StateLocked');
    expect(message).toMatch(
      backends[name].unlocksByItself ? /the holder is unknown/ : /held by \S+ for OperationTypeApply .*unlock=/,
    );
    await recheck(workspace);
    expect([await blocked(workspace, 'StateLocked'), ledger.entries]).toEqual([message, ['+a']]);
    ledger.release('theirs');
    await applying;
    await recheck(workspace);
    await settled(workspace);
    expect(ledger.entries).toEqual(['+a', '+theirs', '+b']);
  });

  test('releases the lock of a stranger who was killed only when asked to', async ({ skip }) => {
    skip(backends[name].unlocksByItself === true);
    const { ledger, byHand, create } = await prepare();
    const workspace = await create(ledger.resource('a'));
    await settled(workspace);
    const applying = (await byHand(ledger.resource('a') + ledger.slowResource('theirs')))('apply', '-auto-approve');
    await ledger.untilStarted('theirs');
    applying.kill('SIGKILL');
    ledger.release('theirs');
    await expect(applying).rejects.toThrow('SIGKILL');
    await workspace.update({ module: ledger.resource('a') + ledger.resource('b') });
    await workspace.annotate(requestIn(await blocked(workspace, 'StateLocked')));
    await settled(workspace);
    expect(ledger.entries).toEqual(['+a', '+b']);
  });

  test('goes on by itself after a kill in mid-apply, and lists what the state has missed', async () => {
    const { ledger, create } = await prepare();
    const workspace = await create(ledger.resource('a'));
    await settled(workspace);
    const more = ledger.resource('quick') + ledger.slowResource('slow', 'depends_on = [terraform_data.quick]');
    await workspace.update({ module: ledger.resource('a') + more });
    await eventually(async () =>
      expect((await stored(cluster, workspace)).record.run.journal['terraform_data.slow']).toBeDefined(),
    );
    const { pid } = workspace.calls('apply').at(-1);
    await cluster.provider.stop('SIGKILL');
    process.kill(-pid, 'SIGKILL');
    await eventually(() => expect(isAlive(pid)).toBe(false));
    ledger.release('slow');
    await cluster.provider.start();

    const { unrecorded } = await settled(workspace);
    expect(unrecorded).toEqual([{ address: 'terraform_data.quick' }, { address: 'terraform_data.slow' }]);
    const unlocks = (await workspace.events()).filter(({ reason }) => reason === 'StateUnlocked');
    expect(unlocks).toHaveLength(backends[name].unlocksByItself ? 0 : 1);
    expect(ledger.entries).toEqual(['+a', '+quick', '+quick', '+slow']);
    await deleted(workspace);
  });
});
