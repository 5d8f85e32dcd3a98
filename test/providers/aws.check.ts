import { cpSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { Sandbox } from '../../src/dev/cluster/sandbox.ts';
import { awsProvider, wideModule } from '../bench/modules.ts';
import { ensureBenchTools } from '../bench/tools.ts';
import { cliConfigWith } from '../relay/rig.ts';
import { startMoto } from '../servers/moto.ts';
import { compareSeries, type Series } from './compare.ts';

/** A directory with checkouts of these repositories of github.com/terraform-aws-modules. */
const { PUBLIC_MODULES } = process.env;
const REPOSITORIES = ['terraform-aws-vpc', 'terraform-aws-s3-bucket', 'terraform-aws-iam'];

const sandbox = new Sandbox();
let endpoint: string;
let common: Omit<Series, 'steps'>;

const reset = async () => expect((await fetch(`${endpoint}/moto-api/reset`, { method: 'POST' })).ok).toBe(true);

beforeAll(async () => {
  const { moto, mirrors } = await ensureBenchTools(true);
  endpoint = await startMoto(sandbox, moto);
  common = {
    cliConfig: cliConfigWith(...mirrors),
    env: { AWS_EC2_METADATA_DISABLED: 'true' },
    prepare: reset,
    generated: [
      /\b((?:vpc|subnet|rtb|rtbassoc|igw|sg|acl|aclassoc|dopt|eipalloc|eipassoc|nat|eni|r-rtb)-)[0-9a-f]{8,}/g,
      /("(?:unique_id|policy_id|public_ip|private_ip|public_dns)":")[^"]+/g,
      /(terraform-|-)\d{18}[0-9a-f]{8}/g,
      /(:secret:[\w-]+-)[A-Za-z]{6}/g,
      /(")\d{4}-\d\d-\d\dT[\d:.]+Z/g,
    ],
  };
});
afterAll(() => sandbox.dispose());

test('200 resources of 20 types, with a change, a type that goes, and a deletion from outside', () => {
  const first = wideModule(endpoint, 'compared');
  const second = first.replace('default = "0"', 'default = "1"').replace(/^resource "aws_sns_topic".*?^}$/ms, '');
  const drift = async () => {
    const headers = {
      'x-amz-target': 'AmazonSSM.DeleteParameter',
      authorization: 'AWS4-HMAC-SHA256 Credential=a/1/us-east-1/ssm/aws4_request',
    };
    const response = await fetch(endpoint, { method: 'POST', headers, body: '{"Name":"/compared-3"}' });
    expect(response.ok).toBe(true);
  };
  return compareSeries({ ...common, steps: [first, second], drift });
});

test.skipIf(!PUBLIC_MODULES)('the public VPC, S3 and IAM modules', () => {
  const module = (step: number) => `${awsProvider(endpoint)}
module "vpc" {
  source             = "./terraform-aws-vpc"
  name               = "compared"
  cidr               = "10.0.0.0/16"
  azs                = ["us-east-1a", "us-east-1b"]
  private_subnets    = slice(["10.0.1.0/24", "10.0.2.0/24"], 0, ${step})
  public_subnets     = ["10.0.101.0/24", "10.0.102.0/24"]
  tags               = { step = "${step}" }
}
module "bucket" {
  source                                = "./terraform-aws-s3-bucket"
  bucket                                = "compared"
  versioning                            = { enabled = ${step === 1} }
  attach_deny_insecure_transport_policy = true
}
module "policy" {
  source = "./terraform-aws-iam/modules/iam-policy"
  name   = "compared"
  policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [{ Effect = "Allow", Action = "s3:Get*", Resource = "\${module.bucket.s3_bucket_arn}/${step}" }]
  })
}
module "role" {
  source          = "./terraform-aws-iam/modules/iam-role"
  name            = "compared-${step}"
  use_name_prefix = false
  policies        = { bucket = module.policy.arn }
  trust_policy_permissions = {
    ec2 = { actions = ["sts:AssumeRole"], principals = [{ type = "Service", identifiers = ["ec2.amazonaws.com"] }] }
  }
}
output "subnets" { value = module.vpc.private_subnets }
`;
  const prepare: Series['prepare'] = ({ directory }) => {
    for (const name of REPOSITORIES) cpSync(join(PUBLIC_MODULES, name), join(directory, name), { recursive: true });
    return reset();
  };
  return compareSeries({ ...common, prepare, steps: [module(1), module(2)] });
});
