import { randomBytes } from 'node:crypto';
import { beforeAll, describe, expect, test } from 'vitest';
import { HOSTNAME, RemoteWorkspace, serveTfe } from '../servers/tfe.ts';
import { WebServer } from '../servers/web.ts';
import { namespacedScope, useCluster } from '../support/index.ts';
import { requestIn } from '../support/records.ts';
import { blocked, deleted, EXTERNAL_NAME, held, recheck, settled, setUp } from '../support/steps.ts';

const cluster = useCluster();
const remotes = new Map<string, RemoteWorkspace>();
let cliConfig: string;
beforeAll(async () => {
  const web = await new WebServer().start();
  cliConfig = serveTfe(web, remotes);
  return () => web.stop();
});

const STATE = JSON.stringify({
  version: 4,
  terraform_version: '1.9.1',
  serial: 1,
  lineage: 'theirs',
  outputs: {},
  resources: [
    {
      mode: 'managed',
      type: 'terraform_data',
      name: 'old',
      provider: 'provider["terraform.io/builtin/terraform"]',
      instances: [{ schema_version: 0, attributes: { id: 'the-old-one' } }],
    },
  ],
});

async function prepare(type: 'cloud' | 'remote', executionMode: 'local' | 'remote') {
  const { tenant, ledger } = await setUp(cluster, namespacedScope);
  const [name, remote] = [`ws-${randomBytes(4).toString('hex')}`, new RemoteWorkspace(executionMode)];
  remotes.set(name, remote);
  const body = `hostname = "${HOSTNAME}"\n organization = "team"\n workspaces { name = "${name}" }`;
  const config = await tenant.config({
    configuration: `terraform {\n ${type === 'cloud' ? 'cloud' : 'backend "remote"'} {\n ${body}\n }\n}`,
    credentials: [tenant.credential('.tofurc', await tenant.secret({ cliConfig }), 'cliConfig')],
  });
  const annotations = { [EXTERNAL_NAME]: type === 'cloud' ? name : 'default' };
  return {
    name,
    remote,
    ledger,
    create: (forProvider: object) => tenant.workspace(forProvider, { config, annotations }),
  };
}

describe.each(['cloud', 'remote'] as const)('the %s backend', (type) => {
  test.concurrent('only keeps the state: approval, a lock and deletion work as with any other', async () => {
    const { name, remote, ledger, create } = await prepare(type, 'local');
    const workspace = await create({ module: ledger.resource('a'), requireApproval: 'Always' });
    const { plan, message } = await held(workspace, 'AwaitingApproval');
    expect(plan.summary).toBe('+1 ~0 -0');
    await workspace.annotate(requestIn(message));
    await settled(workspace);
    expect(remote.state).toContain('terraform_data');

    remote.isLocked = true;
    await workspace.update({ module: ledger.resource('a') + ledger.resource('b'), requireApproval: 'Never' });
    expect(await blocked(workspace, 'StateLocked')).toContain(`unlock=team/${name}`);
    await workspace.annotate({ 'opentofu.upbound.io/unlock': `team/${name}` });
    await settled(workspace);
    await deleted(workspace);
    expect(ledger.entries.toSorted()).toEqual(['+a', '+b', '-a', '-b']);
  });

  test.concurrent('runs remotely: a plan whose changes are unknown holds', async () => {
    const { remote, ledger, create } = await prepare(type, 'remote');
    remote.run = { log: 'Plan: 1 to add, 0 to change, 0 to destroy.', hasChanges: true };
    const workspace = await create({ module: ledger.resource('a') });
    const { plan, message } = await held(workspace, 'PlanOnly');
    expect([plan.summary, message]).toEqual(['unknown', expect.stringContaining('set applyMode: Direct')]);
    remote.run = { log: 'No changes.', hasChanges: false };
    expect(await recheck(workspace)).not.toHaveProperty('plan');
    await settled(workspace);
    expect(workspace.calls('apply')).toEqual([]);
  });

  test.concurrent.for(['SavedPlan', 'Direct'])(
    'runs remotely: it never passes a guard as empty, under %s',
    async (applyMode) => {
      const { remote, ledger, create } = await prepare(type, 'remote');
      Object.assign(remote, {
        state: STATE.replace('theirs', `${type}-${applyMode}`),
        run: { log: '', hasChanges: true },
      });
      const workspace = await create({ module: ledger.resource('a'), applyMode });
      expect(await blocked(workspace, 'StateConflict')).toContain('nobody can tell beforehand');
      expect(workspace.calls('apply')).toEqual([]);
    },
  );

  test.concurrent("runs remotely: a run's error is quoted", async () => {
    const { remote, ledger, create } = await prepare(type, 'remote');
    const log =
      '\x1b[31m╷\x1b[0m\n\x1b[31m│\x1b[0m \x1b[1mError: Quota exceeded\x1b[0m\n\x1b[31m│\x1b[0m \n\x1b[31m│\x1b[0m No more of these.\n╵';
    remote.run = { log, hasChanges: false, isErrored: true };
    expect(await (await create({ module: ledger.resource('a') })).failure()).toContain(
      'Quota exceeded: No more of these.',
    );
  });
});

test.concurrent("the cloud backend's saved run is read, so that its deletions ask for approval", async () => {
  const { remote, create } = await prepare('cloud', 'remote');
  remote.state = STATE;
  const workspace = await create({ module: '', requireApproval: 'Destructive' });
  await settled(workspace);
  const resource_changes = [
    { address: 'terraform_data.old', change: { actions: ['delete'], before: { id: 'the-old-one' } } },
  ];
  remote.run = { log: '', hasChanges: true, plan: { format_version: '1.2', resource_changes } };
  await recheck(workspace);
  const { plan, message } = await held(workspace, 'AwaitingApproval');
  expect([plan.summary, message]).toEqual([
    '+0 ~0 -1',
    expect.stringContaining('deletes or replaces terraform_data.old'),
  ]);
});
