import { existsSync, readFileSync, rmSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { eventually, namespacedScope, scopes, useCluster } from '../support/index.ts';
import { echo, Ledger, vars } from '../support/modules.ts';

const cluster = useCluster({ provider: { args: ['--poll=1s'] } });
const scope = namespacedScope;

describe.each(scopes)('$name scope', (scope) => {
  describe.each(['local', 'kubernetes'])('%s backend', (backend) => {
    async function setUp() {
      const tenant = await cluster.tenant(scope);
      const config = await tenant.config(backend === 'local' ? {} : { configuration: tenant.kubernetesBackend() });
      return { tenant, config, ledger: new Ledger(cluster.tempDirectory()) };
    }

    test.concurrent('creates, updates and destroys', async () => {
      const { tenant, config, ledger } = await setUp();
      const module = `${ledger.resource('a', 'triggers_replace = var.v')}${echo('v')}
        output "where" { value = "\${terraform.workspace} \${path.cwd}" }`;
      const workspace = await tenant.workspace({ module, vars: vars({ v: '1' }) }, { config });
      const created = await workspace.ready();
      const where = `${workspace.name} ${workspace.directory}`;
      expect(created.status?.atProvider?.outputs).toEqual({ v: '1', where });
      expect(created.metadata.finalizers).toEqual(['finalizer.managedresource.crossplane.io']);
      expect(created.metadata.annotations).toMatchObject({ 'crossplane.io/external-name': workspace.name });
      expect(created.metadata.annotations).toHaveProperty(['crossplane.io/external-create-succeeded']);
      expect(statSync(workspace.directory).mode & 0o777).toBe(0o700);

      await workspace.update({ vars: vars({ v: '2' }) });
      const updated = await workspace.ready();
      expect(await workspace.connectionSecret()).toEqual({ v: '2', where });
      expect(updated.status?.observedGeneration).toBe(2);
      expect(workspace.calls('init')).toHaveLength(1);
      expect(await workspace.conditions()).toEqual(
        expect.arrayContaining(
          Object.entries({ Ready: 'Available', Synced: 'ReconcileSuccess', UpToDate: 'NoChanges' }).map(
            ([type, reason]) => expect.objectContaining({ type, reason, status: 'True', observedGeneration: 2 }),
          ),
        ),
      );

      await workspace.delete();
      await workspace.gone();
      expect(ledger.entries).toEqual(['+a', '-a', '+a', '-a']);
      for (const verb of ['Created', 'Updated', 'Deleted']) {
        expect(await workspace.untilEvent(`${verb}ExternalResource`)).toMatchObject({
          type: 'Normal',
          source: { component: `managed/workspace.${scope.group}` },
          metadata: { annotations: { 'external-name': workspace.name } },
        });
      }
      expect((await tenant.stateSecrets()).filter(({ metadata }) => metadata.name.includes(workspace.name))).toEqual(
        [],
      );
      await eventually(() => expect(existsSync(workspace.directory)).toBe(false));
    });

    test.concurrent('corrects drift on the poll', async () => {
      const { tenant, config, ledger } = await setUp();
      const file = join(ledger.directory, 'managed');
      const module = `resource "local_file" "f" {\n filename = "${file}"\n content = "right"\n}`;
      const workspace = await tenant.workspace({ module }, { config });
      await workspace.ready();
      await workspace.morePlans(2);
      rmSync(file);
      await workspace.untilEvent('UpdatedExternalResource');
      expect(readFileSync(file, 'utf8')).toBe('right');
    });

    test.concurrent('a quiet check is one process and no write', async () => {
      const { tenant, config, ledger } = await setUp();
      const outputs = `output "big" { value = [9007199254740993, 1e40, 0.1234567890123456789, null] }`;
      const workspace = await tenant.workspace({ module: ledger.resource('a') + outputs }, { config });
      await workspace.ready();
      await workspace.morePlans(2);
      const writes = () =>
        cluster.providerWrites().filter((write) => JSON.stringify(write).match(`${tenant.namespace}|${workspace.uid}`));
      await config.until(({ status }) => status?.users === 1);
      const [writesBefore, callsBefore] = [writes(), workspace.calls().length];
      await workspace.morePlans(3);
      expect(writesBefore).not.toEqual([]);
      expect(writes()).toEqual(writesBefore);
      expect(
        new Set(
          workspace
            .calls()
            .slice(callsBefore)
            .map(({ command }) => command),
        ),
      ).toEqual(new Set(['plan']));
    });

    test.concurrent('orphaning leaves the resources and their state', async () => {
      const { tenant, config, ledger } = await setUp();
      const workspace = await tenant.workspace({ module: ledger.resource('a') }, { config, spec: tenant.orphanSpec });
      await workspace.ready();
      await config.patch({ spec: { configuration: 'broken {' } });
      await workspace.delete();
      await workspace.gone();
      expect(ledger.entries).toEqual(['+a']);
      const states = (await tenant.stateSecrets()).filter(({ metadata }) => metadata.name.includes(workspace.name));
      expect(states).toHaveLength(backend === 'local' ? 0 : 1);
    });
  });
});

test.concurrent('a module with nothing to manage is Ready and never applied', async () => {
  const workspace = await (await cluster.tenant(scope)).workspace({ module: 'locals { a = 1 }' });
  await workspace.ready();
  await workspace.morePlans(2);
  expect(workspace.calls('apply')).toEqual([]);
  expect(workspace.calls('init')).toHaveLength(1);
  expect(await workspace.connectionSecret()).toEqual({});
  await workspace.delete();
  await workspace.gone();
});

test.concurrent('a plan that never converges is reported, and applied again only when asked', async () => {
  const module = 'resource "terraform_data" "restless" { input = uuid() }';
  const workspace = await (await cluster.tenant(scope)).workspace({ module });
  const { message } = await workspace.untilCondition('UpToDate', 'NotConverging');
  expect(message).toContain('terraform_data.restless');
  await workspace.morePlans(3);
  expect(workspace.calls('apply')).toHaveLength(2);
  for (const type of ['Ready', 'Synced']) await workspace.untilCondition(type, 'True');
  await workspace.annotate({ nudge: '1' });
  await eventually(() => expect(workspace.calls('apply').length).toBeGreaterThan(2));
});

test.concurrent('-replace in applyArgs acts with a change, not on every poll', async () => {
  const ledger = new Ledger(cluster.tempDirectory());
  const forProvider = {
    module: ledger.resource('a') + echo('v'),
    applyArgs: ['-replace', 'terraform_data.a', '-auto-approve'],
  };
  const workspace = await (await cluster.tenant(scope)).workspace({ ...forProvider, vars: vars({ v: '1' }) });
  await workspace.ready();
  await workspace.morePlans(3);
  expect(ledger.entries).toEqual(['+a']);
  await workspace.update({ vars: vars({ v: '2' }) });
  await workspace.ready();
  expect(ledger.entries).toEqual(['+a', '-a', '+a']);
});

test.concurrent('-upgrade in initArgs makes init run on every poll', async () => {
  const workspace = await (await cluster.tenant(scope)).workspace({ module: '', initArgs: ['-upgrade=true'] });
  await workspace.morePlans(3);
  expect(workspace.calls('init').length).toBeGreaterThanOrEqual(3);
});

test.concurrent('init runs again when what it installed is gone', async () => {
  const module = 'resource "random_id" "a" { byte_length = 4 }';
  const workspace = await (await cluster.tenant(scope)).workspace({ module });
  await workspace.ready();
  rmSync(join(workspace.directory, '.terraform'), { recursive: true });
  await eventually(() => expect(workspace.calls('init').length).toBeGreaterThan(1));
  await workspace.morePlans(2);
  await workspace.ready();
  expect(workspace.calls('apply')).toHaveLength(1);
});
