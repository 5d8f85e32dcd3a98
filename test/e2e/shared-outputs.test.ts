import { expect, test } from 'vitest';
import { namespacedScope, scopes, useCluster } from '../support/index.ts';
import { echo, Ledger } from '../support/modules.ts';

const cluster = useCluster({ provider: { args: ['--poll=1h'] } });

test.concurrent.each(scopes)("a $name network feeds another namespace, with its owner's consent", async (scope) => {
  const [platform, team] = [await cluster.tenant(scope), await cluster.tenant(namespacedScope)];
  const ledger = new Ledger(cluster.tempDirectory());
  const moduleWith = (vpc) =>
    `${ledger.resource('vpc')}output "vpc" { value = "${vpc}" }\noutput "key" {\n value = "hidden"\n sensitive = true\n}`;
  const network = await platform.workspace({ module: moduleWith('vpc-1') });
  await network.ready();
  const workspaceRef = { name: network.name, namespace: network.namespace ?? '' };
  const app = await team.workspace({ module: echo('vpc'), varsFrom: [{ workspaceRef }] });
  expect((await app.untilCondition('UpToDate', 'WaitingForDependency')).message).toContain(
    `lacks ${team.namespace} in its shareOutputsWith`,
  );

  await network.update({ shareOutputsWith: [`${team.namespace.slice(0, -1)}*`] });
  await app.ready();
  await network.update({ module: moduleWith('vpc-2') });
  await app.until(({ status }) => status.atProvider.outputs.vpc === 'vpc-2');

  const greedy = await team.workspace({ module: echo('key'), varsFrom: [{ workspaceRef, keys: [{ key: 'key' }] }] });
  expect(await greedy.failure()).toContain('has no non-sensitive output "key"');

  await network.delete();
  await network.gone();
  expect(ledger.entries).toEqual(['+vpc', '-vpc']);
  await app.delete();
  await app.gone();
});
