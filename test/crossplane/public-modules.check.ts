import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { stringify } from 'yaml';
import { awsProvider } from '../bench/modules.ts';
import { ensureBenchTools } from '../bench/tools.ts';
import { cliConfigWith } from '../relay/rig.ts';
import { startMoto } from '../servers/moto.ts';
import { installProvider, offer } from './generated-api.ts';
import { useInstallation } from './installation.ts';
import { findPrograms } from './programs.ts';
import { runOurs } from './provider-pod.ts';
import { composedWorkspace, isApplied } from './tofu-workspace.ts';

const { publicModules } = findPrograms('publicModules');
const installation = useInstallation();
const { cluster } = installation;
const slow = { timeoutMs: 240_000 };
let endpoint: string;

beforeAll(async () => {
  await installProvider(installation);
  const { moto, mirrors } = await ensureBenchTools(true);
  endpoint = await startMoto(cluster.sandbox, moto);
  const env = Object.entries({ TF_CLI_CONFIG_FILE: cliConfigWith(...mirrors), AWS_EC2_METADATA_DISABLED: 'true' });
  await cluster.api.patch('/apis/opentofu.m.upbound.io/v1beta1/clusterproviderconfigs/default', {
    // The modules have their own required_providers.
    spec: {
      configuration: awsProvider(endpoint).replace(/^.*(?=provider "aws")/s, ''),
      env: env.map(([name, value]) => ({ name, value })),
    },
  });
  await cluster.kubectl(['create', 'secret', 'generic', 'token', '--from-literal=it=first-canary']);
});

/** Asks moto, and gives its answer as text. */
async function ask(service, path, { target, body } = {}) {
  const headers = {
    authorization: `AWS4-HMAC-SHA256 Credential=a/1/us-east-1/${service}/aws4_request`,
    ...(target && { 'x-amz-target': target }),
  };
  return (await fetch(endpoint + path, { method: body ? 'POST' : 'GET', headers, body })).text();
}

test.each([
  {
    repository: 'terraform-aws-vpc',
    kind: 'Network',
    spec: {
      name: 'shop',
      cidr: '10.7.0.0/16',
      azs: ['us-east-1a'],
      privateSubnets: ['10.7.1.0/24'],
      manageDefaultNetworkAcl: false,
    },
    wrong: { privateSubnets: '10.7.1.0/24' },
    change: { privateSubnets: ['10.7.1.0/24', '10.7.2.0/24'], azs: ['us-east-1a', 'us-east-1b'] },
    outputs: { vpcCidrBlock: '10.7.0.0/16' },
    read: () => ask('ec2', '/?Action=DescribeSubnets&Version=2016-11-15'),
    changed: '10.7.2.0/24',
  },
  {
    repository: 'terraform-aws-s3-bucket',
    kind: 'Bucket',
    spec: { bucket: 'shop-logs', forceDestroy: true },
    wrong: { forceDestroy: 'yes' },
    change: { versioning: { enabled: 'true' } },
    outputs: { s3BucketId: 'shop-logs' },
    read: () => ask('s3', '/shop-logs?versioning'),
    changed: 'Enabled',
  },
  {
    repository: 'terraform-aws-secrets-manager',
    kind: 'Credential',
    settings: { secrets: ['secret_string'], fix: { recovery_window_in_days: 0 } },
    spec: { name: 'shop', secretStringSecretRef: { name: 'token', key: 'it' } },
    wrong: { policyStatements: { read: { notActions: 'a' } } },
    change: {
      createPolicy: true,
      policyStatements: { read: { notActions: ['secretsmanager:Delete*'], resources: ['*'] } },
    },
    outputs: { secretName: 'shop' },
    read: () => ask('secretsmanager', '/', { target: 'secretsmanager.GetResourcePolicy', body: '{"SecretId":"shop"}' }),
    changed: 'NotAction',
  },
])('the API of $repository refuses a wrong value, and creates, updates and destroys', async (each) => {
  await runOurs(installation);
  const module = join(publicModules, each.repository);
  const { apply } = await offer(
    installation,
    stringify({ module, address: module, group: 'aws.example.org', kind: each.kind, ...each.settings }),
  );
  await expect(apply('shop', { ...each.spec, ...each.wrong })).rejects.toThrow(/expected|must be of type/);

  const composite = await apply('shop', each.spec);
  expect((await composite.until(isApplied, slow)).status.outputs).toMatchObject(each.outputs);
  expect(await each.read()).not.toContain(each.changed);
  await apply('shop', { ...each.spec, ...each.change });
  await composite.until(isApplied, slow);
  expect(await each.read()).toContain(each.changed);
  expect(await composite.text()).not.toContain('canary');

  const workspace = await composedWorkspace(installation, composite.workspace);
  await composite.delete();
  await workspace.gone(slow);
  expect(await each.read()).not.toContain(each.changed);
});
