import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { expect, test } from 'vitest';
import { tarGz } from '../servers/archives.ts';
import { file, WebServer } from '../servers/web.ts';
import { clusterScope, eventually, isAlive, isInPods, namespacedScope, useCluster } from '../support/index.ts';
import { midApply } from '../support/mid-apply.ts';
import { Ledger } from '../support/modules.ts';
import { requestIn, stored } from '../support/records.ts';
import { faultyApiAccess } from '../support/relay.ts';
import { EXTERNAL_NAME } from '../support/steps.ts';

// Two pods that both have a hand in one Workspace.

const cluster = useCluster({ provider: false });
const serving = (team: string) => [`--watch-label-selector=team=${team}`, '--claim-ttl=6s'];

test.for(['the same reconcile', 'an earlier reconcile'])(
  'a state that one pod saves while another finds nothing to destroy is destroyed, with the run closed by %s',
  async (closer, { onTestFinished }) => {
    const { relay, KUBECONFIG } = await faultyApiAccess(cluster, onTestFinished);
    const [web, ledger] = [await new WebServer().start(), new Ledger(cluster.tempDirectory())];
    onTestFinished(() => web.stop());
    const module = ledger.resource('quick') + ledger.slowResource('slow', 'depends_on = [terraform_data.quick]');
    const archive = file(tarGz({ 'main.tf': module }));
    await cluster.startProvider({ args: serving('red'), env: { KUBECONFIG } });
    const workspace = await (await cluster.tenant(namespacedScope)).workspace(
      { source: 'Remote', module: web.route('/m.tar.gz', archive) },
      { labels: { team: 'red' } },
    );
    await ledger.untilStarted('slow');
    relay.cut();
    await eventually(() => expect(isAlive(workspace.calls('apply')[0].pid)).toBe(false));

    await workspace.patch({
      metadata: { labels: { team: 'blue' } },
      spec: { managementPolicies: ['Observe', 'Delete'] },
    });
    const blue = () => cluster.startProvider({ args: serving('blue') });
    if (closer === 'an earlier reconcile') await blue().then(() => workspace.untilCondition('UpToDate', 'PlanOnly'));

    // The download comes after the record is read, and before the state is.
    const held = [];
    web.route('/m.tar.gz', (...exchange) => held.push(exchange));
    await workspace.delete();
    if (closer === 'the same reconcile') await blue();
    await eventually(() => expect(held).toHaveLength(1));
    relay.mend();
    await eventually(async () => expect((await stored(cluster, workspace)).state()).toContain('"quick"'));
    web.route('/m.tar.gz', archive);
    archive(...held[0]);
    await workspace.gone();
    expect(ledger.entries).toEqual(['+quick', '-quick']);
  },
);

// An apply in a runner Pod outlasts its controller, which runner-faults.test.ts covers.
test.skipIf(isInPods)('a restarted pod saves what its tofu wrote for a Workspace that it no longer sees', async () => {
  const provider = await cluster.startProvider({ args: ['--watch-label-selector=team=green'] });
  const { workspace, ledger } = await midApply(cluster, clusterScope, 'own', {}, { labels: { team: 'green' } });
  await provider.stop('SIGKILL');
  await provider.start();
  await workspace.untilEvent('WaitingForRun');
  await workspace.patch({ metadata: { labels: { team: 'none' } } });
  await provider.stop();
  await provider.start();
  ledger.release('slow');
  await eventually(async () => expect((await stored(cluster, workspace)).state()).toContain('"slow"'));
});

// A successor attaches to a run in a runner Pod, and so hears of the lock itself.
test.skipIf(isInPods)(
  'a pod that wakes asks nobody to release a lock that it met before it was frozen',
  async (context) => {
    const frozen = await cluster.startProvider({ args: [...serving('yellow'), '--claim-ttl=3s', '--debug'] });
    const [web, backend] = [await new WebServer().start(), { state: '', isLocked: true }];
    context.onTestFinished(() => web.stop());
    const address = web.route('/state', async (request, response) => {
      if (request.method === 'POST') backend.state = await text(request);
      response.writeHead(backend.state ? 200 : 404).end(backend.state);
    });
    const lock = web.route('/lock', (_, response) => {
      if (!backend.isLocked) return response.end();
      backend.isLocked = false;
      process.kill(frozen.pid, 'SIGSTOP');
      response.writeHead(423).end(JSON.stringify({ ID: 'gone', Who: 'someone@else', Operation: 'OperationTypeApply' }));
    });
    const settings = `address = "${address}"\n lock_address = "${lock}"\n unlock_address = "${lock}"`;
    const workspace = await (await cluster.tenant(namespacedScope)).workspace(
      { module: `terraform {\n backend "http" {\n ${settings}\n}\n}\nresource "terraform_data" "a" {}` },
      { labels: { team: 'yellow' }, annotations: { [EXTERNAL_NAME]: 'default' } },
    );
    await eventually(() => expect(backend.isLocked).toBe(false));
    await cluster.startProvider({ args: serving('yellow') });
    await workspace.ready().finally(() => process.kill(frozen.pid, 'SIGCONT'));
    await eventually(() => expect(frozen.lines(workspace.uid).join()).toContain('"upToDate":"NoChanges"'));
    expect(frozen.lines(workspace.uid).join()).not.toContain('is locked');
  },
);

test('two pods that see one approval apply it once', async () => {
  const pods = [await cluster.startProvider({ args: ['--debug'] }), await cluster.startProvider({ args: ['--debug'] })];
  const [tenant, ledger] = [await cluster.tenant(namespacedScope), new Ledger(cluster.tempDirectory())];
  const workspace = await tenant.workspace({ module: ledger.resource('a'), requireApproval: 'Always' });
  const { message } = await workspace.untilCondition('UpToDate', 'AwaitingApproval');
  for (const pod of pods)
    await eventually(() =>
      expect(pod.logs(workspace.uid).map(({ upToDate }) => upToDate)).toContain('AwaitingApproval'),
    );
  await workspace.annotate(requestIn(message));
  await workspace.untilCondition('UpToDate', 'NoChanges');
  await Promise.all(pods.map((pod) => pod.stop()));
  expect([ledger.entries, workspace.calls('apply').length]).toEqual([['+a'], 1]);
});

test('a cancel reaches the apply of a pod that is shutting down', async () => {
  const old = await cluster.startProvider({ args: ['--shutdown-grace=5m', '--claim-ttl=20s'] });
  const { workspace, ledger } = await midApply(cluster, clusterScope, 'own');
  const stopped = old.stop();
  await eventually(() => expect(old.lines('shutting down')).toHaveLength(1));
  await workspace.annotate({ 'opentofu.upbound.io/cancel': '1' });
  await cluster.startProvider();
  expect(await stopped).toMatchObject({ code: 0 });
  expect((await workspace.untilCondition('UpToDate', 'Interrupted')).message).toContain('cancelled');
  expect([ledger.entries, (await stored(cluster, workspace)).state()]).toEqual([
    ['+quick'],
    expect.stringContaining('"quick"'),
  ]);
});

test("a slow plan does not take the state that it read for a lost one after another pod's apply", async () => {
  const slow = await cluster.startProvider({ args: ['--debug'] });
  const [tenant, directory] = [await cluster.tenant(namespacedScope), cluster.tempDirectory()];
  const script = `cd ${directory}; if mkdir first; then until [ -e go ]; do sleep 0.1; done; fi 2>/dev/null; echo {}`;
  const workspace = await tenant.workspace(
    {
      module: `resource "terraform_data" "a" {}\ndata "external" "e" { program = ${JSON.stringify(['sh', '-c', script])} }`,
    },
    { config: await tenant.config({ configuration: tenant.kubernetesBackend() }) },
  );
  await eventually(() => expect(existsSync(join(directory, 'first'))).toBe(true));
  await cluster.startProvider();
  await workspace.ready();
  await workspace.untilEvent('Planning');
  writeFileSync(join(directory, 'go'), '');
  await eventually(() => expect(slow.lines(workspace.uid).join()).toContain('"upToDate":"NoChanges"'));
  expect(slow.lines(workspace.uid).join()).not.toContain('StateMissing');
});
