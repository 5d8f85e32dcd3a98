import { writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { execa } from 'execa';
import { afterAll, expect, test } from 'vitest';
import { Sandbox } from '../../src/dev/cluster/sandbox.ts';
import { awsProvider } from '../bench/modules.ts';
import { ensureBenchTools } from '../bench/tools.ts';
import { examplePath } from '../examples/manifests.ts';
import { cliConfigWith } from '../relay/rig.ts';
import { startMoto } from '../servers/moto.ts';
import { providerExecutable } from '../support/index.ts';

const sandbox = new Sandbox();
afterAll(() => sandbox.dispose());

const TAGS = 'tags = { owner = "a", cost-center = "b" }';
const block = (type, name, ...lines) => `resource "${type}" "${name}" {\n${lines.join('\n')}\n}\n`;
const grant = (grantee) =>
  `access_control_policy {\n owner { id = "a" }\n grant {\n permission = "READ"\n grantee {\n${grantee}\n}\n}\n}`;
const ALL_BLOCKED = ['block_public_acls', 'block_public_policy', 'ignore_public_acls', 'restrict_public_buckets'].map(
  (name) => `${name} = true`,
);

test('the example policies judge the plans of the real AWS provider as they say', async () => {
  const { tofu, moto, mirrors } = await ensureBenchTools(true);
  const cwd = sandbox.makeDirectory('module');
  const provider = awsProvider(await startMoto(sandbox, moto));
  const env = { TF_CLI_CONFIG_FILE: cliConfigWith(...mirrors), AWS_EC2_METADATA_DISABLED: 'true' };
  const run = (...args) => execa(tofu, args, { cwd, env });
  const write = (...blocks) => writeFileSync(join(cwd, 'main.tf'), provider + blocks.join(''));
  write(
    block(
      'aws_dynamodb_table',
      'orders',
      'name = "orders"',
      'hash_key = "a"',
      'billing_mode = "PAY_PER_REQUEST"',
      'attribute {\n name = "a"\n type = "S"\n}',
    ),
  );
  await run('init');
  await run('apply', '-auto-approve');

  write(
    block('aws_s3_bucket', 'good', TAGS),
    block('aws_s3_bucket', 'untagged'),
    block('aws_s3_bucket', 'half_tagged', 'tags = { owner = "a" }'),
    block('aws_s3_bucket', 'public', TAGS, 'acl = "public-read"'),
    block('aws_s3_bucket_acl', 'good', 'bucket = "a"', 'acl = "private"'),
    block('aws_s3_bucket_acl', 'good_grant', 'bucket = "a"', grant('type = "CanonicalUser"\n id = "a"')),
    block('aws_s3_bucket_acl', 'public', 'bucket = "a"', 'acl = "public-read"'),
    block(
      'aws_s3_bucket_acl',
      'public_grant',
      'bucket = "a"',
      grant('type = "Group"\n uri = "http://acs.amazonaws.com/groups/global/AllUsers"'),
    ),
    block('aws_s3_bucket_public_access_block', 'good', 'bucket = "a"', ...ALL_BLOCKED),
    block('aws_s3_bucket_public_access_block', 'public', 'bucket = "a"', ...ALL_BLOCKED.slice(1)),
    provider.replace(
      /^.*provider "aws" \{/s,
      'provider "aws" {\n alias = "tagged"\n default_tags { tags = { owner = "a", cost-center = "b" } }',
    ),
    block('aws_sqs_queue', 'good_by_default', 'provider = aws.tagged'),
  );
  await run('plan', '-out=plan');
  const plugin = join(dirname(providerExecutable()), 'kubectl-tofu.js');
  const input = (await run('show', '-json', 'plan')).stdout;
  const { stdout } = await execa(plugin, ['policy', 'test', '-f', examplePath('policies'), '-o', 'json', '-'], {
    input,
    reject: false,
  });
  expect(
    JSON.parse(stdout)
      .violations.map(({ effect, address, message }) => `${effect} ${address}: ${message}`)
      .sort(),
  ).toEqual([
    'Deny aws_s3_bucket.half_tagged: it needs the tags owner and cost-center',
    "Deny aws_s3_bucket.public: a bucket's ACL must not let everyone in",
    'Deny aws_s3_bucket.untagged: it needs the tags owner and cost-center; that depends on a value which is known only after apply',
    "Deny aws_s3_bucket_acl.public: a bucket's ACL must not let everyone in",
    "Deny aws_s3_bucket_acl.public_grant: a bucket's ACL must not let everyone in",
    'Deny aws_s3_bucket_public_access_block.public: all four settings that block public access must be on',
    'RequireApproval aws_dynamodb_table.orders: this deletes a database',
  ]);
});
