import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { describe, expect, test } from 'vitest';
import { WebServer } from '../servers/web.ts';
import { eventually, isAlive, isInPods, namespacedScope, useCluster } from '../support/index.ts';
import { requestIn, stored } from '../support/records.ts';
import { faultyApiAccess } from '../support/relay.ts';
import { blocked, EXTERNAL_NAME, recheck, settled, setUp } from '../support/steps.ts';

// An interrupted tofu raises the serial with each write that it tries, so its state looks newer than a successor's.

const cluster = useCluster({ provider: false });
const serving = (team: string) => [`--watch-label-selector=team=${team}`, '--claim-ttl=4s'];

/** A Workspace that a successor has applied, after a pod was cut off from both the API server and the backend. */
async function takenOver({ onTestFinished }) {
  const { relay, KUBECONFIG } = await faultyApiAccess(cluster, onTestFinished);
  const [web, backend] = [await new WebServer().start(), { state: '', refused: '', isDown: false }];
  onTestFinished(() => web.stop());
  const address = web.route('/state', async (request, response) => {
    if (request.method === 'POST') backend[backend.isDown ? 'refused' : 'state'] = await text(request);
    response.writeHead(backend.isDown ? 403 : backend.state ? 200 : 404).end(backend.state);
  });
  const { tenant, ledger } = await setUp(cluster, namespacedScope);
  const [before, after] = [`${tenant.namespace}-1`, `${tenant.namespace}-2`];
  const cutOff = await cluster.startProvider({ args: serving(before), env: { KUBECONFIG } });
  const base = `terraform {\n backend "http" { address = "${address}" }\n}\n${ledger.resource('first')}`;
  const workspace = await tenant.workspace(
    { module: base },
    { labels: { team: before }, annotations: { [EXTERNAL_NAME]: 'default' } },
  );
  await workspace.ready();
  const added = ledger.resource('quick') + ledger.slowResource('slow', 'depends_on = [terraform_data.quick]');
  await workspace.update({ module: base + added });
  await eventually(async () =>
    expect((await stored(cluster, workspace)).record.run.journal).toHaveProperty(['terraform_data.slow']),
  );
  await ledger.untilStarted('slow');
  backend.isDown = true;
  relay.cut();
  await eventually(() => expect(isAlive(workspace.calls('apply')[1].pid)).toBe(false));

  backend.isDown = false;
  ledger.release('slow');
  await workspace.patch({ metadata: { labels: { team: after } } });
  await cluster.startProvider({ args: serving(after) });
  await workspace.ready();
  await cutOff.stop('SIGKILL');
  relay.mend();
  expect(JSON.parse(backend.refused).serial).toBeGreaterThan(JSON.parse(backend.state).serial);
  return { workspace, ledger, backend, cutOff, successors: backend.state };
}

function quickIn(state: string) {
  const [{ attributes }] = JSON.parse(state).resources.find(({ name }) => name === 'quick').instances;
  return { address: 'terraform_data.quick', id: attributes.id };
}

// A runner Pod gives the successor its state before anything is planned.
describe.skipIf(isInPods)("a successor's state in a backend", () => {
  test('is not replaced by one that a pod saves late', async (context) => {
    const { workspace, backend, cutOff, successors } = await takenOver(context);
    await cutOff.start();
    await eventually(async () => expect((await stored(cluster, workspace)).record.states).toHaveLength(1));
    await recheck(workspace);
    expect(backend.state).toBe(successors);
    expect((await stored(cluster, workspace)).state('side')).toContain('"quick"');
    await workspace.untilEvent('StateSavedLate');
  });

  test('may be written by a person, and is missed if the lost tofu writes over it', async (context) => {
    const { workspace, ledger, backend, successors } = await takenOver(context);
    const { serial } = JSON.parse(successors);
    const unrecorded = async () => (await stored(cluster, workspace)).record.unrecorded;
    backend.state = JSON.stringify({ ...JSON.parse(successors), serial: serial + 1 });
    await recheck(workspace);
    await settled(workspace);
    const done = ledger.entries;

    backend.state = backend.refused;
    await recheck(workspace);
    expect(ledger.entries).toEqual(done);
    const message = await blocked(workspace, 'StateMissing');
    expect(message).toMatch(/another version of it .* without the terraform_data.quick, terraform_data.slow that/);
    expect(await unrecorded()).toContainEqual(quickIn(backend.refused));

    await workspace.annotate(requestIn(message));
    await settled(workspace);
    expect(await unrecorded()).toContainEqual(quickIn(successors));
  });

  test("is not replaced by one that the lost tofu leaves in the successor's directory", async (context) => {
    const { workspace, backend, successors } = await takenOver(context);
    const { cwd } = workspace.calls('apply').findLast(({ cwd }) => !existsSync(join(cwd, 'errored.tfstate')));
    writeFileSync(join(cwd, 'errored.tfstate'), backend.refused);
    await recheck(workspace);
    expect([backend.state, (await stored(cluster, workspace)).state('side')]).toEqual([successors, backend.refused]);
  });
});
