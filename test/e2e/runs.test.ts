import { gunzipSync } from 'node:zlib';
import { describe, expect, test } from 'vitest';
import { eventually, isAlive, isInPods, namespacedScope, scopes, useCluster } from '../support/index.ts';
import { echo, Ledger, vars } from '../support/modules.ts';

const cluster = useCluster({ provider: false, ownApiServer: true });

async function inBothScopes<T>(
  make: (tenant: Awaited<ReturnType<typeof cluster.tenant>>, ledger: Ledger) => Promise<T>,
) {
  return Promise.all(
    scopes.map(async (scope) => {
      const ledger = new Ledger(cluster.tempDirectory());
      const tenant = await cluster.tenant(scope);
      return { ledger, tenant, workspace: await make(tenant, ledger) };
    }),
  );
}

test('a long apply holds one slot, streams its log, and changes during it become one more run', async () => {
  await cluster.startProvider({ args: ['--max-reconcile-rate=3'] });
  const slow = await inBothScopes((tenant, ledger) =>
    tenant.workspace({
      module: ledger.slowResource('a') + echo('v'),
      vars: vars({ v: '0' }),
      enableTofuCLILogging: true,
    }),
  );
  for (const { ledger, workspace, tenant } of slow) {
    await ledger.untilStarted('a');
    await workspace.untilCondition('UpToDate', 'Applying');
    await eventually(() =>
      expect(cluster.provider.logs(workspace.uid)).toContainEqual(
        expect.objectContaining({
          operation: 'apply',
          msg: expect.stringContaining('): waiting for a'),
          workspace: expect.stringContaining(workspace.name),
        }),
      ),
    );
    for (const v of ['1', '2', '3']) await workspace.update({ vars: vars({ v }) });
    await (await tenant.workspace({ module: 'output "a" { value = 1 }' })).ready();
    expect(workspace.calls('plan')).toHaveLength(1);
  }

  const ledger = new Ledger(cluster.tempDirectory());
  const tenant = await cluster.tenant(namespacedScope);
  await tenant.workspace({ module: ledger.slowResource('third') });
  await ledger.untilStarted('third');
  const queued = await tenant.workspace({ module: '' });
  // The config controller has no slot to wait for, so its answer shows that the provider has had time to act.
  await (await tenant.config()).until(({ metadata }) => metadata.finalizers);
  expect(queued.calls()).toEqual([]);
  ledger.release('third');
  await queued.ready();

  for (const { ledger, workspace } of slow) {
    ledger.release('a');
    await workspace.ready();
    expect(await workspace.outputs()).toEqual({ v: '3' });
    expect(workspace.calls('apply')).toHaveLength(2);
  }
});

describe('an interrupted apply keeps what it made', () => {
  const quickThenSlow = async () => {
    const made = await inBothScopes(async (tenant, ledger) => {
      const module = ledger.resource('quick') + ledger.slowResource('slow', 'depends_on = [terraform_data.quick]');
      const config = await tenant.config(tenant.scope.namespaced ? { configuration: tenant.kubernetesBackend() } : {});
      return tenant.workspace({ module }, { config });
    });
    for (const { ledger } of made) await ledger.untilStarted('slow');
    return made;
  };
  const expectRecovery = async (made: Awaited<ReturnType<typeof quickThenSlow>>) => {
    for (const { ledger, workspace } of made) {
      ledger.release('slow');
      await workspace.ready();
      expect(ledger.entries).toEqual(['+quick', '+slow']);
    }
  };

  test('after a timeout', async () => {
    await cluster.startProvider({ args: ['--timeout=5s'] });
    const made = await quickThenSlow();
    for (const { workspace } of made) {
      await workspace.until(({ status }) =>
        JSON.stringify(status).includes('timed out after 5s (--timeout); tofu was interrupted'),
      );
    }
    await expectRecovery(made);
  });

  // An apply in a runner Pod outlasts its controller, which runner-faults.test.ts covers.
  test.skipIf(isInPods)('after SIGTERM', async () => {
    const provider = await cluster.startProvider({ args: ['--shutdown-grace=0'] });
    const made = await quickThenSlow();
    expect(await provider.stop()).toMatchObject({ code: 0 });
    expect(provider.calls().filter(({ pid }) => isAlive(pid))).toEqual([]);
    for (const { workspace } of made) expect(await workspace.failure()).toContain('the provider is shutting down');
    await provider.start();
    await expectRecovery(made);
  });
});

test('watches survive a restart of the API server', async () => {
  await cluster.startProvider();
  const made = await inBothScopes((tenant) => tenant.workspace({ module: echo('v'), vars: vars({ v: '1' }) }));
  for (const { workspace } of made) await workspace.ready();
  await cluster.stopApiServer();
  await cluster.startApiServer();
  for (const { workspace } of made) {
    await eventually(async () => expect(await workspace.update({ vars: vars({ v: '2' }) })).toBeDefined());
    await workspace.until(({ status }) => status?.atProvider?.outputs?.v === '2');
  }
});

test('--error-format=encoded packs the errors, and --no-enable-management-policies refuses policies', async () => {
  await cluster.startProvider({ args: ['--error-format=encoded', '--no-enable-management-policies'] });
  const tenant = await cluster.tenant(namespacedScope);
  const message = await (await tenant.workspace({ module: 'locals {' })).failure();
  const [, packed = ''] =
    message.match(/Summary: Unclosed .*\. To see the full error run: echo "(\S+)" \| base64 -d \| gunzip$/) ?? [];
  expect(gunzipSync(Buffer.from(packed, 'base64')).toString()).toContain('main.tf line 1');
  const observer = await tenant.workspace({ module: '' }, { spec: { managementPolicies: ['Observe'] } });
  expect(await observer.failure()).toContain('--no-enable-management-policies');
});
