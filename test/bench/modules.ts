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

/** Twenty resources. `prefix` keeps those of two Workspaces apart. */
export function awsModule(endpoint: string, prefix: string): string {
  return `${REVISION}
terraform {
  required_providers {
    aws = { version = "${awsPins.aws.version}" }
  }
}
provider "aws" {
  region                      = "us-east-1"
  access_key                  = "bench"
  secret_key                  = "bench"
  skip_credentials_validation = true
  skip_metadata_api_check     = true
  skip_region_validation      = true
  skip_requesting_account_id  = true
  endpoints {
    iam = "${endpoint}"
    ssm = "${endpoint}"
    sts = "${endpoint}"
  }
}
resource "aws_ssm_parameter" "setting" {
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
