import { describe, expect, test } from 'vitest';
import { Operator } from '../cli/operator.ts';
import { clusterScope, eventually, namespacedScope, scopes, useCluster } from '../support/index.ts';
import { requestIn, stored } from '../support/records.ts';
import {
  A,
  blocked,
  deleted,
  EXTERNAL_NAME,
  failing,
  held,
  PAUSED,
  recheck,
  settled,
  setUp,
} from '../support/steps.ts';

const cluster = useCluster({ provider: { args: ['--poll=1h'] } });
const [FROM, TO] = [`${A}moved-from`, `${A}moved-to`];
const plugin = (...args: string[]) => new Operator(cluster, namespacedScope, '').run(args);

/** An applied Workspace with the resource `a`, and a way to make others like it. */
async function applied(scope, where: string, { orphans = false, connectionSecret = false } = {}) {
  const { tenant, ledger } = await setUp(cluster, scope);
  const configSpec = where === 'a backend' ? { configuration: tenant.kubernetesBackend() } : {};
  const config = await tenant.config(configSpec);
  const module = `${ledger.resource('a')}output "id" { value = terraform_data.a.id }\n`;
  const old = await tenant.workspace({ module }, { config, connectionSecret, spec: orphans ? tenant.orphanSpec : {} });
  const { outputs } = await settled(old);
  const another = (annotations = {}, more = {}, name?: string) =>
    tenant.workspace({ module, ...more }, { name, config, connectionSecret, annotations });
  const elsewhere = async (annotations = {}, name?: string) => {
    const other = await cluster.tenant(namespacedScope);
    return other.workspace({ module }, { name, config: await other.config(configSpec), annotations });
  };
  return { tenant, ledger, old, outputs, module, another, elsewhere };
}

const nothingIsStoredFor = (...workspaces) =>
  eventually(async () => {
    for (const workspace of workspaces) expect((await stored(cluster, workspace)).secrets).toEqual([]);
  });

describe.for(['Secrets', 'a backend'])('with the state in %s', (where) => {
  test.concurrent.for(scopes)('moved-from takes over state and connection Secret, in $name scope', async (scope) => {
    const { ledger, old, outputs, another } = await applied(scope, where, { connectionSecret: 'connection' });
    const renamed = await another({ [FROM]: old.name });
    expect(await settled(renamed)).toMatchObject({ outputs, movedFrom: expect.stringContaining(old.name) });
    expect((await renamed.get()).metadata.annotations[EXTERNAL_NAME]).toBe(old.name);
    expect((await renamed.connectionSecretObject()).metadata.ownerReferences).toMatchObject([{ uid: renamed.uid }]);

    await old.update({ module: '' });
    expect(await blocked(old, 'StateConflict')).toMatch(
      new RegExp(`the state has moved to Workspace \\S*${renamed.name}`),
    );
    expect((await stored(cluster, old)).record.version).toBe(2);
    await deleted(old);
    expect(ledger.entries).toEqual(['+a']);
    await deleted(renamed);
    expect(ledger.entries).toEqual(['+a', '-a']);
    await nothingIsStoredFor(old, renamed);
  });

  test.concurrent('and that of an orphan, also after a typo', async () => {
    const { ledger, old, outputs, another } = await applied(namespacedScope, where, { orphans: true });
    await deleted(old);
    const renamed = await another({ [FROM]: 'typo' }, { timeout: '10m' });
    expect(await blocked(renamed, 'StateMissing')).toContain('typo, which does not exist and has left no state');
    await renamed.annotate({ [FROM]: `${old.name}\n` });
    expect((await settled(renamed)).outputs).toEqual(outputs);
    expect(ledger.entries).toEqual(['+a']);
    await nothingIsStoredFor(old);
  });

  test.concurrent('a rename that keeps the external name holds the destroy, and names the choices', async () => {
    const { ledger, old, outputs, another, module } = await applied(namespacedScope, where);
    const renamed = await another({ [EXTERNAL_NAME]: old.name }, { module: `${module}# and a change` });
    expect(await blocked(renamed, 'StateConflict')).toContain(`${FROM}: ${old.name}`);
    await old.delete();
    const { message, hold } = await failing(old, 'StateConflict');
    expect(message).toMatch(/looks like a rename .*moved-from.* delete that one, or annotate/);
    expect(hold.workspaces).toEqual([`${renamed.namespace}/${renamed.name}`]);
    await renamed.annotate({ [FROM]: old.name });
    await old.gone();
    expect((await settled(renamed)).outputs).toEqual(outputs);
    expect(ledger.entries).toEqual(['+a']);
  });

  test.concurrent('moved-to holds the destroy until a Workspace of another scope has asked for the state', async () => {
    const { tenant, ledger, old, outputs, module } = await applied(clusterScope, where);
    const other = await cluster.tenant(namespacedScope);
    await old.annotate({ [TO]: `${other.namespace}/new` });
    await old.delete();
    expect((await held(old, 'WaitingForDependency')).hold.workspaces).toEqual([`${other.namespace}/new`]);
    const config = await other.config(where === 'a backend' ? { configuration: tenant.kubernetesBackend() } : {});
    const renamed = await other.workspace({ module }, { name: 'new', config });
    expect(await blocked(renamed, 'StateConflict')).toContain(`${FROM}: /${old.name}`);
    await renamed.annotate({ [FROM]: `/${old.name}` });
    await old.gone();
    expect((await settled(renamed)).outputs).toEqual(outputs);
    expect(ledger.entries).toEqual(['+a']);
  });
});

test.concurrent('a rename of nothing but the name waits on both sides, until someone says that it is none', async () => {
  const { ledger, old, another } = await applied(namespacedScope, 'Secrets');
  const renamed = await another({ [PAUSED]: 'true' });
  await old.delete();
  await blocked(old, 'StateConflict');
  await renamed.annotate({ [PAUSED]: null });
  const message = await blocked(renamed, 'StateConflict');
  expect([message, ledger.entries]).toEqual([expect.stringContaining('under another name'), ['+a']]);
  await renamed.annotate(requestIn(message));
  await Promise.all([settled(renamed), old.gone()]);
  expect(ledger.entries.toSorted()).toEqual(['+a', '+a', '-a']);
});

test.concurrent('so does one whose old name was orphaned, and moved-to alone moves within a namespace', async () => {
  const { ledger, old, another, tenant } = await applied(namespacedScope, 'Secrets', { orphans: true });
  await deleted(old);
  const renamed = await another();
  expect(await blocked(renamed, 'StateConflict')).toContain(`the orphaned Workspace ${tenant.namespace}/${old.name}`);
  await renamed.annotate({ [FROM]: old.name });
  await settled(renamed);
  await renamed.annotate({ [TO]: 'third' });
  await settled(await another({}, {}, 'third'));
  expect(ledger.entries).toEqual(['+a']);
});

test.concurrent('two Workspaces with one module are no rename', async () => {
  const { ledger, old, another } = await applied(namespacedScope, 'Secrets');
  await settled(await another());
  await deleted(old);
  expect(ledger.entries).toEqual(['+a', '+a', '-a']);
});

test.concurrent('another namespace neither takes a state nor holds its destroy without consent', async () => {
  const { ledger, old, elsewhere } = await applied(namespacedScope, 'Secrets');
  const other = await elsewhere({ [FROM]: `${old.namespace}/${old.name}` });
  expect(await blocked(other, 'StateConflict')).toContain(`has not agreed to the move with ${TO}`);
  await deleted(old);
  await blocked(other, 'StateMissing');
  expect(ledger.entries).toEqual(['+a', '-a']);
});

test.concurrent('the consent of an orphan outlasts it', async () => {
  const { tenant, ledger, old, outputs, module } = await applied(namespacedScope, 'a backend', { orphans: true });
  const other = await cluster.tenant(clusterScope);
  const name = other.uniqueName('new');
  await old.annotate({ [TO]: `/${name}` });
  await deleted(old);
  const config = await other.config({ configuration: tenant.kubernetesBackend() });
  const renamed = await other.workspace(
    { module },
    { name, config, annotations: { [FROM]: `${old.namespace}/${old.name}` } },
  );
  expect([(await settled(renamed)).outputs, ledger.entries]).toEqual([outputs, ['+a']]);
  await nothingIsStoredFor(old);
});

test.concurrent('a namespaced Workspace waits for the cluster-scoped orphan of its name, which the plugin reaches and moves', async () => {
  const { ledger, old, outputs, elsewhere } = await applied(clusterScope, 'Secrets', { orphans: true });
  await deleted(old);
  const renamed = await elsewhere({}, old.name);
  const message = await blocked(renamed, 'StateConflict');
  expect(message).toContain('To start afresh instead');
  expect(JSON.parse((await plugin('state', 'pull', old.name, '--scope', 'cluster')).stdout).outputs.id.value).toBe(
    outputs.id,
  );
  expect((await plugin('state', 'history', `/${old.name}`)).stdout).toContain('current');
  expect((await plugin('state', 'pull', old.name, '-n', renamed.namespace)).stderr).toContain(`write /${old.name}`);

  const [, command] = message.match(/run "kubectl tofu (.*?)"/);
  expect(await plugin(...command.split(' '))).toMatchObject({
    exitCode: 0,
    stdout: expect.stringContaining('The state has moved'),
  });
  expect([await renamed.outputs(), ledger.entries]).toEqual([outputs, ['+a']]);
});

test.concurrent('the first plan after a move may not delete, and a move keeps the external name', async () => {
  const { ledger, old, another } = await applied(namespacedScope, 'Secrets');
  const renamed = await another({ [FROM]: old.name, [EXTERNAL_NAME]: 'other' }, { module: ledger.resource('b') });
  expect(await blocked(renamed, 'StateConflict')).toContain(`set ${EXTERNAL_NAME} to "${old.name}"`);
  await recheck(old);
  await settled(old);
  await renamed.annotate({ [EXTERNAL_NAME]: null });
  const { status } = await renamed.until((object) => object.status.atProvider.hold?.token);
  expect(ledger.entries).toEqual(['+a']);
  await renamed.annotate({ [`${A}acknowledge`]: status.atProvider.hold.token });
  await settled(renamed);
  expect(ledger.entries).toContain('+b');
});

test.concurrent('a moved-from that stays in Git takes nothing from a later Workspace of the old name', async () => {
  const { ledger, old, another } = await applied(namespacedScope, 'Secrets');
  const renamed = await another({ [FROM]: old.name });
  await settled(renamed);
  await deleted(old);
  const later = await another({}, { module: ledger.resource('later') }, old.name);
  await settled(later);
  await recheck(renamed);
  await deleted(renamed);
  await settled(await another({ [FROM]: old.name }, {}, renamed.name));
  await deleted(later);
  expect(ledger.entries).toEqual(['+a', '+later', '-a', '+a', '-later']);
});

test.concurrent('a move waits for the run of the old Workspace, and never overwrites a state', async () => {
  const { ledger, old, another, module } = await applied(namespacedScope, 'Secrets');
  const grown = { module: module + ledger.slowResource('slow') };
  await old.update(grown);
  await ledger.untilStarted('slow');
  const renamed = await another({ [FROM]: old.name }, grown);
  expect((await held(renamed, 'WaitingForDependency')).message).toContain('has a run going');
  ledger.release('slow');
  await settled(renamed);

  const third = await another({}, { module: ledger.resource('third') });
  await settled(third);
  const { exitCode, all } = await plugin('move', renamed.name, third.name, '-n', third.namespace);
  expect([exitCode, all]).toEqual([1, expect.stringContaining('has a state of its own')]);
  expect(ledger.entries).toEqual(['+a', '+slow', '+third']);
});

test.concurrent('an annotation that names no Workspace is an error, also on deletion', async () => {
  const { ledger, old } = await applied(namespacedScope, 'Secrets');
  await old.annotate({ [TO]: 'a/b/c' });
  await old.delete();
  expect(await old.failure()).toContain(`${TO} must be <name>`);
  expect(ledger.entries).toEqual(['+a']);
});

test.concurrent.for(['was applied', 'never got through a plan'])(
  'reverting a rename that %s waits, and moves back',
  async (how) => {
    const { ledger, old, outputs, another, module } = await applied(namespacedScope, 'Secrets');
    const renamed = await another(
      { [FROM]: old.name },
      { module: how === 'was applied' ? `${module}# edited` : 'typo {' },
    );
    await (how === 'was applied' ? settled(renamed) : failing(renamed, 'ReconcileError'));
    await deleted(old);
    const reverted = await another({ [PAUSED]: 'true' }, {}, old.name);
    await renamed.delete();
    await (how === 'was applied' ? blocked(renamed, 'StateConflict') : renamed.gone());
    await reverted.annotate({ [PAUSED]: null });
    expect(await blocked(reverted, 'StateConflict')).toContain(`${FROM}: ${renamed.name}`);
    await reverted.annotate({ [FROM]: renamed.name });
    expect([(await settled(reverted)).outputs, ledger.entries]).toEqual([outputs, ['+a']]);
  },
);

test.concurrent('a rename of a Workspace that orphans its backend waits too', async () => {
  const { ledger, old, outputs, another } = await applied(namespacedScope, 'a backend', { orphans: true });
  const renamed = await another({ [PAUSED]: 'true' });
  await deleted(old);
  await renamed.annotate({ [PAUSED]: null });
  await blocked(renamed, 'StateConflict');
  await renamed.annotate({ [FROM]: old.name });
  expect([(await settled(renamed)).outputs, ledger.entries]).toEqual([outputs, ['+a']]);
});

test.concurrent('so does an observer of the wrong name, once it may create', async () => {
  const { ledger, old, tenant, module } = await applied(namespacedScope, 'Secrets');
  const options = { annotations: { [EXTERNAL_NAME]: old.name }, spec: { managementPolicies: ['Observe'] } };
  const observer = await tenant.workspace({ module }, options);
  await observer.failure();
  await observer.patch({ spec: { managementPolicies: ['*'] } });
  await blocked(observer, 'StateConflict');
  await old.delete();
  await blocked(old, 'StateConflict');
  expect(ledger.entries).toEqual(['+a']);
});

test.concurrent('in a new cluster, a moved-from takes nothing from the namesake that Git has beside it', async () => {
  const { tenant, ledger } = await setUp(cluster, namespacedScope);
  const namesake = await tenant.workspace({ module: ledger.slowPlan('plan') + ledger.resource('theirs') });
  const workspace = await tenant.workspace(
    { module: ledger.resource('ours') },
    { annotations: { [FROM]: namesake.name } },
  );
  expect((await settled(workspace)).message).toContain(`${FROM} is ignored`);
  ledger.release('plan');
  await settled(namesake);
  await recheck(workspace);
  expect(ledger.entries).toEqual(['+ours', '+theirs']);
});

test.concurrent('the external name that a move gave comes back if it is removed, and one from a manifest is never changed', async () => {
  const { ledger, old, another } = await applied(namespacedScope, 'a backend');
  const renamed = await another({ [FROM]: old.name, [EXTERNAL_NAME]: 'explicit' }, {}, 'explicit');
  expect(await blocked(renamed, 'StateConflict')).toContain('a move keeps the external name');
  for (const _ of ['before the move', 'after it']) {
    await renamed.annotate({ [EXTERNAL_NAME]: null });
    await renamed.until(({ metadata }) => metadata.annotations[EXTERNAL_NAME] === old.name);
    await settled(renamed);
  }
  expect(ledger.entries).toEqual(['+a']);
});

test.concurrent('an observer with moved-from holds the destroy, and the plugin offers the move', async () => {
  const { ledger, old, outputs, tenant, module } = await applied(namespacedScope, 'Secrets');
  const options = { annotations: { [FROM]: old.name }, spec: { managementPolicies: ['Observe'] } };
  const observer = await tenant.workspace({ module }, options);
  expect(await blocked(observer, 'ReconcileError')).toContain(`${FROM} waits`);
  await old.delete();
  await blocked(old, 'StateConflict');
  const { stdout } = await plugin('status', old.name, '-n', old.namespace);
  expect(stdout).toContain(`kubectl tofu move ${old.name} ${observer.namespace}/${observer.name} -n ${old.namespace}`);
  await observer.patch({ spec: { managementPolicies: ['*'] } });
  await old.gone();
  expect([(await settled(observer)).outputs, ledger.entries]).toEqual([outputs, ['+a']]);
});
