import { beforeAll, expect, test } from 'vitest';
import { objectPath } from '../../src/dev/cluster/api-client.ts';
import { poll } from '../../src/dev/cluster/poll.ts';
import { providerNamespace } from '../../src/dev/cluster/provider-identity.ts';
import { eventually } from '../support/eventually.ts';
import { PODS_PATH, runnerNamespace } from '../support/kubelet.ts';
import { stored } from '../support/records.ts';
import { A, blocked, history, settled } from '../support/steps.ts';
import { IMAGES } from './images.ts';
import { api, CONTROLLER_CANARY, CURL, cluster, DEPLOYMENT, install, provisioner, Team } from './installation.ts';

// The real image on a real kubelet, under the restricted standard and --isolation=required.

beforeAll(install);

const HOLD = { onInterruptedApply: 'Hold' };
const twoSteps = (team: Team, second = team.wait) =>
  team.resource('first') + team.resource('second', second, 'depends_on = [terraform_data.first]');
const withBackend = async ({ cloud }: Team) => ({
  configuration: `terraform {\n backend "kubernetes" {\n secret_suffix = "state"\n namespace = "${cloud}"\n in_cluster_config = true\n }\n}`,
});

/** Runs each script in a module, and gives what it printed. */
async function probe(team: Team, scripts: Record<string, string>, options = { config: team.config }) {
  const script = Object.entries(scripts).map(
    ([name, each]) => `echo "probe ${name}=$( (${each}) 2>/dev/null | tr '\\n' ' ')"`,
  );
  const module = `resource "terraform_data" "probe" {\n ${provisioner(script.join('\n'))}\n}`;
  const workspace = await team.tenant.workspace({ module }, options);
  await workspace.ready();
  const { log } = await poll('the log', async () =>
    (await history(cluster, workspace)).find(({ finishedAt }) => finishedAt),
  );
  return Object.fromEntries(
    [...log.matchAll(/\(local-exec\): probe (\w+)=(.*)/g)].map(([, name, value]) => [name, value.trim()]),
  );
}

test("two teams have their own accounts, and neither reads the other's files, Secrets or runner", async () => {
  const withCanary = async ({ tenant, name }: Team) => {
    const secret = await tenant.secret({ key: `canary-of-${name}` }, 'canary');
    return { credentials: [tenant.credential('credentials', secret, 'key')] };
  };
  const [red, blue] = [await Team.create({}, withCanary), await Team.create({}, withCanary)];
  const createdAt = performance.now();
  await (
    await red.workspace(
      `${red.resource('a', 'cp credentials /tmp/copy')}output "o" { value = "canary-of-${red.name}" }`,
    )
  ).ready();
  console.log(`From no Pod to Ready: ${((performance.now() - createdAt) / 1000).toFixed(1)} s`);
  const [{ status }] = await red.pods();

  const statusOf = (path: string) => `${CURL}${path} -o /dev/null -w '%{http_code}'`;
  // In two parts, so that the script does not find itself.
  const find = (canary: string) =>
    `grep -rlsa "${canary.slice(0, 4)}""${canary.slice(4)}" /tofu /tmp /var/run /etc /proc/[0-9]*/environ | wc -l`;
  const scripts = {
    account: `${CURL}/apis/authentication.k8s.io/v1/selfsubjectreviews -d '{}' | grep -o 'serviceaccount:[^"]*' | head -1`,
    redsFiles: find(`canary-of-${red.name}`),
    controllersEnvironment: find(CONTROLLER_CANARY),
    redsSecret: statusOf(`/api/v1/namespaces/${red.name}/secrets/canary`),
    redsCloud: statusOf(`/api/v1/namespaces/${red.cloud}/secrets`),
    states: statusOf(`/api/v1/namespaces/${providerNamespace}/secrets`),
    keys: statusOf(`/api/v1/namespaces/${runnerNamespace}/secrets`),
    redsPort: `timeout 10 openssl s_client -connect ${status.podIP}:8443 -tls1_2 -cipher PSK -psk $(od -An -v -tx1 /var/run/secrets/opentofu/connection | tr -d ' \\n') < /dev/null > /dev/null && echo open || echo closed`,
  };
  const denied = { controllersEnvironment: '0', redsSecret: '403', states: '403', keys: '403' };
  const accountOf = ({ name }: Team) => `serviceaccount:${runnerNamespace}:${name}`;
  // Red's own module shows that the probes find what is there.
  expect(await probe(red, scripts)).toEqual({
    ...denied,
    account: accountOf(red),
    redsFiles: expect.stringMatching(/^[1-9]/),
    redsCloud: '200',
    redsPort: 'open',
  });
  expect(await probe(blue, scripts)).toEqual({
    ...denied,
    account: accountOf(blue),
    redsFiles: '0',
    redsCloud: '403',
    redsPort: 'closed',
  });

  const ofOwnConfig = { redsFiles: scripts.redsFiles, token: 'ls /var/run/secrets', user: 'id -u' };
  expect(await probe(red, ofOwnConfig, {})).toEqual({ redsFiles: '0', token: 'opentofu', user: '2000' });
  expect(await (await blue.tenant.workspace({ module: '' }, { config: red.config })).failure()).toContain(
    'does not allow',
  );
});

test('an apply goes on while the controller is deleted and replaced by a new image, and resists eviction', async () => {
  const team = await Team.create({}, withBackend);
  const workspace = await team.workspace(twoSteps(team), HOLD);
  await team.untilWaiting();
  const [{ metadata }] = await team.pods();
  const eviction = { apiVersion: 'policy/v1', kind: 'Eviction', metadata: { name: metadata.name } };
  await expect(api.text('POST', `${PODS_PATH}/${metadata.name}/eviction`, eviction)).rejects.toThrow(
    'disruption budget',
  );

  const controllers = `/api/v1/namespaces/${providerNamespace}/pods`;
  const [first] = await api.list(controllers);
  await api.text('DELETE', `${controllers}/${first.metadata.name}`, { gracePeriodSeconds: 0 });
  const holder = async () => (await stored(cluster, workspace)).record.run.process.host;
  await poll('the next controller to attach', async () => (await holder()) !== first.metadata.name);
  const second = await holder();
  const { spec } = await api.get(DEPLOYMENT);
  spec.template.spec.containers[0].image = IMAGES.second;
  await api.patch(DEPLOYMENT, { spec });
  await poll('the new image to attach', async () => (await holder()) !== second);

  await team.release();
  await workspace.ready();
  expect(await team.ledger()).toEqual(['made-first', 'made-second', 'waiting']);
  expect(await history(cluster, workspace)).toMatchObject([{ result: 'Succeeded' }]);
  await eventually(async () =>
    expect((await team.pods()).map((pod) => pod.spec.containers[0].image)).toEqual([IMAGES.second]),
  );
});

test('a runner that is deleted in mid-apply hands over its state', async () => {
  const team = await Team.create();
  const workspace = await team.workspace(twoSteps(team));
  await team.untilWaiting();
  await api.delete(`${PODS_PATH}/${(await team.pods())[0].metadata.name}`);
  await workspace.untilEvent('ApplyInterrupted');
  await team.release();
  expect((await settled(workspace)).unrecorded).toBeUndefined();
  expect((await team.ledger()).filter((entry) => entry !== 'waiting')).toEqual(['made-first', 'made-second']);
});

test('a runner that runs out of memory in mid-apply is noticed, and its lock released', async () => {
  const team = await Team.create({ resources: { limits: { memory: '400Mi' } } }, withBackend);
  // Under cgroup v1 the kernel kills the largest process alone, so each of these is smaller than the runner.
  const hog = 'for i in $(seq 80); do (x=$(head -c 8M /dev/zero | tr "\\0" x); sleep 600) & done; wait';
  const workspace = await team.workspace(twoSteps(team, `${team.wait}\n${hog}`), HOLD);
  await team.untilWaiting();
  await eventually(async () =>
    expect((await stored(cluster, workspace)).record.run.journal['terraform_data.second']).toBeDefined(),
  );
  await team.release();
  const releasedAt = performance.now();
  const message = await blocked(workspace, 'Interrupted');
  console.log(`From the first allocation to Interrupted: ${((performance.now() - releasedAt) / 1000).toFixed(1)} s`);
  expect((await workspace.untilEvent('RunnerLost')).message).toContain('OOMKilled');
  expect(message).toContain('may have made terraform_data.first, terraform_data.second');

  await workspace.update({ module: team.resource('third') });
  await workspace.annotate({ [`${A}acknowledge`]: (await workspace.get()).status.atProvider.hold.token });
  await settled(workspace);
  await workspace.untilEvent('StateUnlocked');
});

test("a tenant's namespace that is deleted is destroyed, and leaves no Pod or key", async () => {
  const team = await Team.create({ idleTimeout: '2s' }, async ({ tenant }) => ({
    credentials: [tenant.credential('credentials', await tenant.secret({ key: 'value' }), 'key')],
  }));
  await (await team.workspace(team.resource('a'))).ready();
  await eventually(async () => expect(await team.pods()).toEqual([]));
  const namespace = objectPath({ apiVersion: 'v1', kind: 'Namespace', metadata: { name: team.name } });
  await api.delete(namespace);
  await poll('the namespace to be gone', async () => !(await api.find(namespace)));
  expect(await team.ledger()).toEqual(['destroyed-a', 'made-a']);
  await eventually(async () => {
    const keys = await api.list(`/api/v1/namespaces/${runnerNamespace}/secrets`);
    expect([...(await team.pods()), ...keys.filter(({ metadata }) => metadata.name.startsWith(team.name))]).toEqual([]);
  });
});

test("an image that cannot be pulled shows the kubelet's reason", async () => {
  const team = await Team.create({ image: 'localhost:1/missing:1' });
  const workspace = await team.workspace(team.resource('a'));
  await workspace.failure();
  expect(await blocked(workspace, 'WaitingForRunner')).toMatch(/cannot start: (ErrImagePull|ImagePullBackOff)/);
});

test("a volume that cannot be mounted shows the kubelet's event", async () => {
  const volumes = [{ name: 'files', secret: { secretName: 'misspelt' } }];
  const team = await Team.create({ volumes, volumeMounts: [{ name: 'files', mountPath: '/files' }] });
  const workspace = await team.workspace('');
  await eventually(async () =>
    expect((await workspace.condition('Synced'))?.message).toMatch(/FailedMount: .*secret "misspelt" not found/),
  );
});

test('in_cluster_config without an account names the field', async () => {
  const team = await Team.create({ serviceAccountName: undefined }, withBackend);
  expect(await (await team.workspace('')).failure()).toContain('sets spec.runner.serviceAccountName');
});
