import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { eventually, namespacedScope, providerNamespace, useCluster } from '../support/index.ts';
import { midApply } from '../support/mid-apply.ts';
import { stored } from '../support/records.ts';
import { settled } from '../support/steps.ts';

const cluster = useCluster({ provider: false });
const LEASE = `/apis/coordination.k8s.io/v1/namespaces/${providerNamespace}/leases/crossplane-leader-election-provider-opentofu`;

test('a leader that was killed takes its own Lease back at once, but not from a holder that is alive', async () => {
  const leader = await cluster.startProvider({ args: ['--leader-election'] });
  await eventually(() => expect(leader.lines('elected leader')).toHaveLength(1));
  await leader.stop('SIGKILL');
  // Nobody could wait this out.
  await cluster.api.patch(LEASE, { spec: { leaseDurationSeconds: 86_400 } });
  await leader.start();
  await eventually(() => expect(leader.lines('elected leader')).toHaveLength(2));

  const standby = await cluster.startProvider({ args: ['--leader-election'] });
  const renewals = new Set();
  await eventually(async () => expect(renewals.add((await cluster.api.get(LEASE)).spec.renewTime).size).toBe(3));
  expect(standby.lines('elected leader')).toEqual([]);
});

test('an apply goes on and renews its claim when the clock is set back by more than the claim', async () => {
  const directory = cluster.tempDirectory();
  const [clock, marker] = [join(directory, 'clock.cjs'), join(directory, 'set-back')];
  writeFileSync(
    clock,
    `const [Real, { existsSync }] = [Date, require('node:fs')];
    const now = () => Real.now() - (existsSync(${JSON.stringify(marker)}) ? 3_600_000 : 0);
    globalThis.Date = class extends Real {
      constructor(...args) { super(...(args.length > 0 ? args : [now()])); }
      static now = now;
    };`,
  );
  const TTL_MS = 6000;
  await cluster.startProvider({ args: [`--claim-ttl=${TTL_MS}ms`], env: { NODE_OPTIONS: `--require=${clock}` } });
  const { workspace, ledger } = await midApply(cluster, namespacedScope, 'own');
  const expiry = async () => Date.parse((await stored(cluster, workspace)).record.run.expiresAt);
  const before = await expiry();
  writeFileSync(marker, '');
  await eventually(async () => {
    const now = await expiry();
    expect(now).toBeLessThan(before);
    expect(now + 3_600_000).toBeGreaterThan(before + TTL_MS);
  });
  ledger.release('slow');
  expect((await settled(workspace)).lastApply.result).toBe('Succeeded');
  expect(ledger.entries).toEqual(['+quick', '+slow']);
});
