import { writeFileSync } from 'node:fs';
import { createServer } from 'node:http2';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { fromBinary, toJson } from '@bufbuild/protobuf';
import { BinaryReader, WireType } from '@bufbuild/protobuf/wire';
import { StructSchema } from '@bufbuild/protobuf/wkt';
import { KubeConfig } from '@kubernetes/client-node';
import { execa } from 'execa';
import { pino } from 'pino';
import { expect, test } from 'vitest';
import { KubeClient } from '../../src/kube/client.ts';
import { Election } from '../../src/kube/leader.ts';
import {
  clusterScope,
  eventually,
  isAlive,
  isInPods,
  namespacedScope,
  type Provider,
  providerExecutable,
  providerNamespace,
  useCluster,
} from '../support/index.ts';
import { Ledger } from '../support/modules.ts';
import { FaultyRelay } from '../support/relay.ts';
import { held } from '../support/steps.ts';

const LATE_CRD = 'workspaces.opentofu.upbound.io';
const cluster = useCluster({ provider: false, crds: (name) => name !== LATE_CRD });
const SERVING = ['--metrics-bind-address=127.0.0.1:0', '--health-probe-bind-address=127.0.0.1:0'];

async function get(provider: Provider, path: string) {
  const { port } = provider.logs(path === '/metrics' ? 'serving metrics' : 'serving health').at(-1) ?? {};
  const response = await fetch(`http://127.0.0.1:${port}${path}`);
  return { status: response.status, body: await response.text() };
}

test('starts before its role is bound and with a CRD missing, and takes up each when it comes', async () => {
  const bindings = '/apis/rbac.authorization.k8s.io/v1/clusterrolebindings';
  const binding = (await cluster.api.list(bindings)).find(({ metadata }) => metadata.name.startsWith('crossplane:'));
  await cluster.api.delete(`${bindings}/${binding.metadata.name}`);
  await eventually(() => expect(cluster.apiServer.client('provider').get('/api/v1/secrets')).rejects.toThrow('403'));
  const provider = await cluster.startProvider({ args: SERVING });
  await eventually(() => expect(provider.lines('forbidden')).not.toEqual([]));
  expect([(await get(provider, '/healthz')).status, (await get(provider, '/readyz')).status]).toEqual([200, 503]);

  await cluster.api.create({
    ...binding,
    apiVersion: 'rbac.authorization.k8s.io/v1',
    kind: 'ClusterRoleBinding',
    metadata: { name: binding.metadata.name },
  });
  await (await (await cluster.tenant(namespacedScope)).workspace({ module: '' })).ready();
  await eventually(async () => expect((await get(provider, '/readyz')).status).toBe(200));
  await cluster.installCrds((name) => name === LATE_CRD);
  // Not Ready: the API server's admission may take 30 s to learn of the kind, and refuses the usage until then.
  await (await (await cluster.tenant(clusterScope)).workspace({ module: '' })).until(
    ({ status }) => status?.conditions,
  );
});

test('serves the metrics that dashboards know, and names only a Workspace that needs attention', async () => {
  const provider = await cluster.startProvider({ args: SERVING });
  const tenant = await cluster.tenant(namespacedScope);
  const file = join(cluster.tempDirectory(), 'file');
  const workspace = await tenant.workspace({
    module: `resource "local_file" "f" {\n filename = "${file}"\n content = "a"\n}`,
  });
  await workspace.ready();
  await workspace.annotate({ 'crossplane.io/reconcile-requested-at': '1' });
  await workspace.untilEvent('ReconcileRequestHandled');
  writeFileSync(file, 'drifted');
  await workspace.annotate({ nudge: '1' });
  await workspace.untilEvent('UpdatedExternalResource');
  await (await tenant.workspace({ module: '{' })).failure();
  const gone = await tenant.workspace({ module: '' });
  await gone.ready();
  await gone.delete();

  const gvk = 'gvk="opentofu.m.upbound.io/v1beta1, Kind=Workspace"';
  const controller = 'controller="managed/workspace.opentofu.m.upbound.io"';
  const existing = (await cluster.api.list('/apis/opentofu.m.upbound.io/v1beta1/workspaces')).filter(
    ({ metadata }) => metadata.uid !== gone.uid,
  );
  await eventually(async () => {
    const { body } = await get(provider, '/metrics');
    const value = (series: string) =>
      Number(
        body
          .split('\n')
          .find((line) => line.startsWith(`${series} `))
          ?.slice(series.length),
      );
    const managed = (suffix: string) => value(`crossplane_managed_resource_${suffix}{${gvk}}`);
    expect(['exists', 'ready', 'synced'].map(managed)).toEqual([existing.length, existing.length - 1, 1]);
    const counts = ['first_time_to_reconcile', 'first_time_to_readiness', 'deletion', 'drift'].map((name) =>
      managed(`${name}_seconds_count`),
    );
    expect(counts).toEqual([3, 2, 1, 1]);
    expect(value(`opentofu_drift_detected_total{${gvk}}`)).toBe(1);
    expect(value('opentofu_run_duration_seconds_count{phase="apply",result="success"}')).toBe(2);
    expect(value(`controller_runtime_max_concurrent_reconciles{${controller}}`)).toBe(4);
    for (const series of [
      `opentofu_failures_total{${gvk},reason="CannotConnectToProvider"}`,
      `opentofu_workspaces{${gvk},reason="NoChanges"}`,
      `controller_runtime_reconcile_total{${controller},result="requeue_after"}`,
      `controller_runtime_reconcile_errors_total{${controller}}`,
      `controller_runtime_reconcile_time_seconds_count{${controller}}`,
      `workqueue_adds_total{${controller},name${controller.slice(10)}}`,
    ]) {
      expect(value(series), series).toBeGreaterThan(0);
    }
    const naming = body.split('\n').filter((line) => line.includes(tenant.namespace));
    expect(naming).toEqual([
      expect.stringMatching(/^opentofu_workspace_attention.*reason="(ReconcileError|ApplyFailed)"/),
    ]);
  });
});

test('sends a change log entry for each apply and destroy, with nothing sensitive', async ({ onTestFinished }) => {
  const fieldsOf = (bytes: Uint8Array) => {
    const [reader, fields] = [new BinaryReader(bytes), {}];
    while (reader.pos < reader.len) {
      const [number, type] = reader.tag();
      fields[number] = type === WireType.Varint ? reader.int32() : Buffer.from(reader.bytes());
    }
    return fields;
  };
  const entries = [];
  const socket = join(cluster.tempDirectory(), 'log.sock');
  const sidecar = createServer(async (request, response) => {
    entries.push({ path: request.url, ...fieldsOf(fieldsOf((await buffer(request)).subarray(5))[1]) });
    response.writeHead(200, { 'content-type': 'application/grpc' }).addTrailers({ 'grpc-status': '0' });
    response.end(Buffer.alloc(5));
  }).listen(socket);
  onTestFinished(() => void sidecar.close());
  const provider = await cluster.startProvider({ env: { ENABLE_CHANGE_LOGS: 'true', CHANGELOGS_SOCKET_PATH: socket } });
  const tenant = await cluster.tenant(namespacedScope);
  const env = [
    { name: 'LITERAL', value: 'canary-literal' },
    { name: 'TOKEN', secretKeyRef: tenant.keyRef(await tenant.secret({ k: 'canary-secret' }), 'k') },
  ];
  const workspace = await tenant.workspace({
    module: 'resource "terraform_data" "a" {}',
    env,
    initArgs: ['-backend-config=password=canary-argument'],
  });
  await workspace.ready();
  await workspace.update({
    module: 'resource "terraform_data" "b" {\n provisioner "local-exec" { command = "echo $TOKEN; false" }\n}',
  });
  await workspace.failure();
  await workspace.delete();
  await eventually(() => expect([...new Set(entries.map((entry) => entry[7]))]).toEqual([1, 2, 3]));
  expect(entries[0].path).toBe('/changelogs.proto.v1alpha1.ChangeLogService/SendChangeLog');
  expect([3, 4, 5, 6].map((number) => String(entries[0][number]))).toEqual([
    namespacedScope.apiVersion,
    'Workspace',
    workspace.name,
    workspace.name,
  ]);
  expect(toJson(StructSchema, fromBinary(StructSchema, entries[0][8]))).toMatchObject({
    metadata: { uid: workspace.uid },
  });
  expect(String(entries[1][9])).toContain('Output: ***');
  expect(entries.flatMap(Object.values).join()).not.toContain('canary');
  expect(provider.lines('cannot send')).toEqual([]);
});

test('--plan-only neither applies nor destroys', async () => {
  const provider = await cluster.startProvider();
  const ledger = new Ledger(cluster.tempDirectory());
  const tenant = await cluster.tenant(namespacedScope);
  const made = await tenant.workspace({ module: ledger.resource('made') });
  const onlyOutputs = await tenant.workspace({ module: 'output "o" { value = 1 }' });
  for (const workspace of [made, onlyOutputs]) await workspace.ready();
  await provider.stop();
  await provider.start(['--plan-only']);
  for (const workspace of [made, onlyOutputs]) await workspace.delete();
  const fresh = await tenant.workspace({ module: ledger.resource('fresh') });
  expect((await held(made, 'PlanOnly')).message).toMatch(/--plan-only; .* terraform_data\.made$/);
  expect((await held(fresh, 'PlanOnly')).message).toMatch(/--plan-only; .* terraform_data\.fresh$/);
  expect((await held(onlyOutputs, 'PlanOnly')).message).toContain('its state is not deleted yet');
  expect(ledger.entries).toEqual(['+made']);
});

const LEASE = `/apis/coordination.k8s.io/v1/namespaces/${providerNamespace}/leases/crossplane-leader-election-provider-opentofu`;

// An apply in a runner Pod outlasts its controller, which runner-faults.test.ts covers.
test.skipIf(isInPods)(
  'only the leader works; it hands over when it stops, and interrupts its runs when deposed',
  async () => {
    const first = await cluster.startProvider({ args: ['-l'] });
    await eventually(() => expect(first.lines('elected leader')).toHaveLength(1));
    const second = await cluster.startProvider({ env: { LEADER_ELECTION: 'true' }, args: SERVING });
    const tenant = await cluster.tenant(namespacedScope);
    await (await tenant.workspace({ module: '' })).ready();
    expect(second.calls().filter(({ command }) => command !== 'version')).toEqual([]);
    expect((await get(second, '/readyz')).status).toBe(200);

    expect(await first.stop()).toMatchObject({ code: 0 });
    const ledger = new Ledger(cluster.tempDirectory());
    const workspace = await tenant.workspace({ module: ledger.slowResource('a') });
    await ledger.untilStarted('a');
    expect((await cluster.api.get(LEASE)).spec).toMatchObject({ leaseDurationSeconds: 60, leaseTransitions: 1 });
    await cluster.api.patch(LEASE, { spec: { holderIdentity: 'usurper' } });
    expect(await second.exited).toMatchObject({ code: 1 });
    expect(second.calls().filter(({ pid }) => isAlive(pid))).toEqual([]);
    expect(await workspace.failure()).toContain('another pod took the leader Lease; tofu was interrupted');
  },
);

test('a leader that is cut off gives up before its successor starts', async ({ onTestFinished }) => {
  const [direct, relayed] = [new KubeConfig(), new KubeConfig()];
  for (const config of [direct, relayed]) config.loadFromFile(cluster.providerKubeconfig);
  const relay = new FaultyRelay(Number(new URL(direct.clusters[0].server).port));
  relayed.clusters[0].server = `https://127.0.0.1:${await relay.listen()}`;
  onTestFinished(() => relay.close());
  const story: string[] = [];
  const lead = (identity: string, config: KubeConfig, work: () => Promise<void>) => {
    const client = new KubeClient(config, { userAgent: 'test' });
    const lease = { namespace: 'default', name: 'cut-off' };
    const timing = { leaseSeconds: 3, renewDeadlineMs: 2000, retryMs: 100 };
    const election = new Election({
      client,
      log: pino({ enabled: false }),
      lease,
      identity,
      timing,
      process: { description: '' },
    });
    return election.lead(
      new AbortController().signal,
      () => story.push(`${identity} gives up`),
      () => {
        story.push(`${identity} leads`);
        return work();
      },
    );
  };
  await lead('old', relayed, async () => {
    relay.silence();
    await lead('new', direct, async () => {});
  });
  expect(story).toEqual(['old leads', 'old gives up', 'new leads']);
});

test.each([
  [['--poll=10'], {}, "'--poll <duration>' argument '10' is invalid. It must be a duration such as"],
  [['--gc-interval=-1h'], {}, 'It must not be negative'],
  [['--max-reconcile-rate=0'], {}, 'It must be a whole number above zero'],
  [['--pol=1m'], {}, 'Did you mean --poll?'],
  [[], { LEADER_ELECTION: 'yes' }, "LEADER_ELECTION has the invalid value 'yes'. It must be true or false"],
  [[], { XP_TF_DIR: '/dev/null/tofu' }, 'cannot write to the work root /dev/null/tofu'],
])('%j with %j exits with the reason', async (args, env, reason) => {
  const { exitCode, stderr } = await execa(process.execPath, [providerExecutable(), ...args], {
    env: { PATH: await cluster.directoryWithTofu(), ...env },
    extendEnv: false,
    reject: false,
  });
  expect([exitCode, stderr]).toEqual([1, expect.stringContaining(reason)]);
});
