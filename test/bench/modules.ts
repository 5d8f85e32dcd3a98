import { pins } from '../../src/dev/tools/index.ts';
import { awsPins } from './tools.ts';

// Raising `revision` updates one resource in place, and then the output.
const REVISION = 'variable "revision" { default = "0" }';

export const builtinModule = `${REVISION}
resource "terraform_data" "revision" { input = var.revision }
output "revision" { value = terraform_data.revision.output }
`;

export const smallModule = `${builtinModule}
terraform {
  required_providers {
    random = { version = "${pins.random.version}" }
    time   = { version = "${pins.time.version}" }
  }
}
resource "random_pet" "name" {}
resource "random_password" "password" { length = 24 }
resource "time_static" "created" {}
output "name" { value = random_pet.name.id }
`;

const SERVICES = [
  'dynamodb',
  'sqs',
  'ec2',
  'events',
  'iam',
  'logs',
  's3',
  's3control',
  'secretsmanager',
  'sns',
  'ssm',
  'sts',
];

/** The AWS provider, with every service that a module here uses on moto. Any other meets a proxy that is not there. */
export function awsProvider(endpoint: string): string {
  return `terraform {
  required_providers {
    aws = { version = "${awsPins.aws.version}" }
  }
}
provider "aws" {
  region                      = "us-east-1"
  access_key                  = "bench"
  secret_key                  = "bench"
  https_proxy                 = "http://127.0.0.1:1"
  s3_use_path_style           = true
  skip_credentials_validation = true
  skip_metadata_api_check     = true
  skip_region_validation      = true
  skip_requesting_account_id  = true
  endpoints {
${SERVICES.map((service) => `    ${service} = "${endpoint}"`).join('\n')}
  }
}
`;
}

/** Twenty resources. `prefix` keeps those of two Workspaces apart. */
export function awsModule(endpoint: string, prefix: string): string {
  return `${REVISION}
${awsProvider(endpoint)}resource "aws_ssm_parameter" "setting" {
  count          = 15
  name           = "/${prefix}/setting-\${count.index}"
  type           = "String"
  insecure_value = count.index == 0 ? var.revision : "constant"
}
resource "aws_iam_role" "role" {
  count = 5
  name  = "${prefix}-\${count.index}"
  assume_role_policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [{ Effect = "Allow", Action = "sts:AssumeRole", Principal = { Service = "ec2.amazonaws.com" } }]
  })
}
output "revision" { value = aws_ssm_parameter.setting[0].insecure_value }
`;
}

/** What each type has beside `count`. `@` stands for a name of its own, and `#` for the index. */
const WIDE_TYPES = {
  ssm_parameter: ['name = "/@"', 'type = "String"', 'insecure_value = # == 0 ? var.revision : "constant"'],
  iam_role: ['name = "@"', 'assume_role_policy = local.trust'],
  iam_policy: ['name = "@"', 'policy = local.policy'],
  iam_role_policy: ['name = "@"', 'role = aws_iam_role.each[#].name', 'policy = local.policy'],
  iam_role_policy_attachment: ['role = aws_iam_role.each[#].name', 'policy_arn = aws_iam_policy.each[#].arn'],
  iam_user: ['name = "@"'],
  iam_group: ['name = "@"'],
  iam_user_group_membership: ['user = aws_iam_user.each[#].name', 'groups = [aws_iam_group.each[#].name]'],
  iam_group_policy: ['name = "@"', 'group = aws_iam_group.each[#].name', 'policy = local.policy'],
  vpc: ['cidr_block = cidrsubnet("10.0.0.0/8", 8, #)'],
  subnet: [
    'vpc_id = aws_vpc.each[#].id',
    'cidr_block = aws_vpc.each[#].cidr_block',
    'availability_zone = "us-east-1a"',
  ],
  route_table: ['vpc_id = aws_vpc.each[#].id'],
  route_table_association: ['subnet_id = aws_subnet.each[#].id', 'route_table_id = aws_route_table.each[#].id'],
  internet_gateway: ['vpc_id = aws_vpc.each[#].id'],
  security_group: ['name = "@"', 'vpc_id = aws_vpc.each[#].id'],
  sns_topic: ['name = "@"'],
  cloudwatch_log_group: ['name = "@"', 'retention_in_days = 7'],
  cloudwatch_log_stream: ['name = "@"', 'log_group_name = aws_cloudwatch_log_group.each[#].name'],
  cloudwatch_event_rule: ['name = "@"', 'schedule_expression = "rate(1 day)"'],
  secretsmanager_secret: ['name = "@"', 'recovery_window_in_days = 0'],
};

/** Ten resources of each of twenty types. */
export function wideModule(endpoint: string, prefix: string): string {
  const blocks = Object.entries(WIDE_TYPES).map(([type, lines]) =>
    [`resource "aws_${type}" "each" {`, 'count = 10', ...lines, '}']
      .join('\n')
      .replaceAll('@', `${prefix}-\${#}`)
      .replaceAll('#', 'count.index'),
  );
  return `${REVISION}
${awsProvider(endpoint)}locals {
  trust = jsonencode({
    Version   = "2012-10-17"
    Statement = [{ Effect = "Allow", Action = "sts:AssumeRole", Principal = { Service = "ec2.amazonaws.com" } }]
  })
  policy = jsonencode({ Version = "2012-10-17", Statement = [{ Effect = "Allow", Action = "ssm:Get*", Resource = "*" }] })
}
${blocks.join('\n')}
output "revision" { value = aws_ssm_parameter.each[0].insecure_value }
`;
}

export const longApplyModule = `resource "terraform_data" "slow" {
  provisioner "local-exec" { command = "sleep 600" }
}
`;

export function kubernetesBackend(kubeconfig: string): string {
  return `terraform {
  backend "kubernetes" {
    secret_suffix = "bench"
    namespace     = "default"
    config_path   = ${JSON.stringify(kubeconfig)}
  }
}
`;
}

/** With only mirrors, tofu stays off the network. */
export function cliConfigFor(mirrors: string[]): string {
  const blocks = mirrors.map((path) => `  filesystem_mirror {\n    path = ${JSON.stringify(path)}\n  }\n`);
  return `provider_installation {\n${blocks.join('')}}\n`;
}
