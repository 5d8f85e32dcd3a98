import { UNSEEN_LOCAL_EXEC } from '../support/modules.ts';
import {
  addressOf,
  type Child,
  type Encryption,
  type Key,
  type Model,
  type Output,
  passphraseOf,
  providerOf,
  type Repetition,
  type Resource,
} from './model.ts';

type Line = string | false | undefined;

/** What both sides are given. Only the variable `world`, which comes from the environment, differs between them. */
export interface Inputs {
  /** The module, by path. */
  files: Record<string, string>;
  vars: Record<string, string>;
  varmap: Record<string, unknown>;
  /** A variable file in JSON. */
  secretVars: string;
}

const PASSED_TO_CHILDREN = ['world', 'text', 'list', 'json', 'secret', 'token'];
const VARIABLES = `variable "world" {}
variable "text" {}
variable "list" {}
variable "json" {}
variable "secret" { sensitive = true }
variable "token" { ephemeral = true }
variable "instance" { default = "" }`;

export function render(model: Model): Inputs {
  const { text, list, json, secret, token } = model.variables;
  const files = { 'main.tf': rootModule(model) };
  for (const { name } of model.children) files[`modules/${name}/main.tf`] = childModule(model, name);
  const suffix = model.fault === 'passphrase' ? '-mistyped' : '';
  const passphrases = Object.fromEntries(keysOf(model.encryption).map((key) => [key, passphraseOf(key) + suffix]));
  const secretVars = `{"json":${json},${JSON.stringify({ secret, token, passphrases }).slice(1)}`;
  return { files, vars: { text }, varmap: { list }, secretVars };
}

function rootModule(model: Model): string {
  const resources = model.resources.filter(({ child }) => !child);
  return file([
    VARIABLES,
    'variable "passphrases" { sensitive = true }',
    model.encryption && encryptionBlock(model.encryption),
    ...model.aliases.map((provider) => `provider "${provider}" { alias = "other" }`),
    ...resources.flatMap((resource) => resourceBlocks(resource, resources)),
    ...model.children.flatMap(moduleBlocks),
    ...model.outputs.map((output) => outputBlock(output, resources)),
    ...model.blocks,
    model.fault === 'syntax' && 'resource "unfinished" {',
  ]);
}

function childModule(model: Model, name: string): string {
  const resources = model.resources.filter(({ child }) => child === name);
  return file([
    VARIABLES,
    ...resources.flatMap((resource) => resourceBlocks(resource, resources)),
    `output "ids" { value = [${resources.map(idsOf).join(', ')}] }`,
  ]);
}

function moduleBlocks({ name, repetition }: Child): string[] {
  return [
    block(`module "${name}"`, [
      `source = "./modules/${name}"`,
      repetitionArgument(repetition),
      `instance = "-${name}${instanceKey(repetition)}"`,
      ...PASSED_TO_CHILDREN.map((variable) => `${variable} = var.${variable}`),
      lifecycleBlock(repetition, []),
    ]),
    `output "${name}" { value = module.${name} }`,
  ];
}

function outputBlock({ name, value, isSensitive }: Output, resources: Resource[]): Line {
  const resource = resources.find(({ number }) => number === value);
  const expression = typeof value === 'string' ? value : resource && idsOf(resource);
  return expression && block(`output "${name}"`, [`value = ${expression}`, isSensitive && 'sensitive = true']);
}

function resourceBlocks(resource: Resource, siblings: Resource[]): Line[] {
  const { number, type, name, repetition, fault } = resource;
  const [dependency, referred, trigger] = [resource.dependsOn, resource.refersTo, resource.replaceTriggeredBy].map(
    (other) => siblings.find((sibling) => sibling.number === other),
  );
  const condition = (kind: string, expression: string) =>
    block(kind, [`condition = ${expression}`, `error_message = "The ${kind} of r${number} does not hold."`]);
  const changing = { terraform_data: 'input', random_uuid: 'keepers', local_file: 'content', time_static: 'triggers' };
  return [
    block(`resource "${type}" "${name}"`, [
      repetitionArgument(repetition),
      resource.usesAlias && `provider = ${providerOf(resource)}.other`,
      ...resourceArguments(resource, referred),
      dependency && `depends_on = [${dependency.type}.${dependency.name}]`,
      lifecycleBlock(repetition, [
        resource.createBeforeDestroy && 'create_before_destroy = true',
        resource.preventsDestroy && 'prevent_destroy = true',
        resource.ignoresChanges && `ignore_changes = [${changing[type]}]`,
        trigger && `replace_triggered_by = [${trigger.type}.${trigger.name}]`,
        fault === 'precondition' && condition(fault, 'var.world == ""'),
        fault === 'postcondition' && condition(fault, 'self.id == ""'),
      ]),
      ...(type === 'terraform_data' ? ledgerProvisioners(resource) : []),
      fault === 'provisioner' && provisioner('exit 1'),
    ]),
    resource.ephemeral === 'resource' && `ephemeral "random_password" "r${number}" { length = ${10 + number} }`,
    resource.isImported && block('import', [`to = ${addressOf(resource)}`, `id = "${importIdOf(resource)}"`]),
  ];
}

function resourceArguments({ number, type, repetition, value, version }: Resource, referred?: Resource): Line[] {
  // tofu moves `a` to `a[0]` by itself, so both get one label. All other instances have labels, and files, of their own.
  const key = repetition && 'count' in repetition ? '${count.index == 0 ? "" : count.index}' : instanceKey(repetition);
  const label = `r${number}-${key}\${var.instance}`;
  const text = `jsonencode([${version}, ${value}])`;
  switch (type) {
    case 'terraform_data':
      return [
        `input = { label = "${label}", value = ${value}${referred ? `, ids = ${idsOf(referred)}` : ''} }`,
        version > 0 && `triggers_replace = ${version}`,
      ];
    case 'random_uuid':
      return [version > 0 && `keepers = { value = ${text} }`];
    case 'time_static':
      // An import gives it empty triggers, and the provider would replace it to make them null.
      return [`rfc3339 = "${TIME}"`, `triggers = {${version > 0 ? ` value = ${text} ` : ''}}`];
    case 'local_file':
      return [`filename = "\${var.world}/files/${label}"`, `content = ${text}`];
  }
}

const TIME = '2020-02-29T12:00:00Z';

function importIdOf({ type, number }: Resource): string {
  return type === 'time_static' ? TIME : `00000000-0000-4000-8000-${String(number).padStart(12, '0')}`;
}

function ledgerProvisioners({ number, ephemeral }: Resource): string[] {
  // An imported resource has no input until it is updated.
  const label = `\${try(self.input.label, "r${number}-imported")}`;
  const record = (event: string) =>
    `test ! -e $TF_VAR_world/outage && echo '${label}: ${event}' >> $TF_VAR_world/ledger`;
  const ephemeralValue = {
    variable: '${var.token}',
    resource: `\${length(ephemeral.random_password.r${number}.result)} characters`,
  };
  return [
    provisioner(record(ephemeral ? `created with ${ephemeralValue[ephemeral]}` : 'created')),
    provisioner(record('destroyed'), 'when = destroy'),
  ];
}

function provisioner(command: string, when?: string): string {
  return block(`provisioner ${UNSEEN_LOCAL_EXEC}`, [when, `command = "${command}"`]);
}

function idsOf({ type, name, repetition }: Resource): string {
  if (!repetition) return `${type}.${name}.id`;
  if ('enabled' in repetition) return `${type}.${name}[*].id`;
  return `[for instance in ${type}.${name} : instance.id]`;
}

function repetitionArgument(repetition: Repetition | undefined): Line {
  if (!repetition || 'enabled' in repetition) return undefined;
  return 'count' in repetition ? `count = ${repetition.count}` : `for_each = toset(${JSON.stringify(repetition.keys)})`;
}

function instanceKey(repetition: Repetition | undefined): string {
  if (!repetition || 'enabled' in repetition) return '';
  return 'count' in repetition ? '.${count.index}' : '.${each.key}';
}

function lifecycleBlock(repetition: Repetition | undefined, settings: Line[]): Line {
  const lines = [repetition && 'enabled' in repetition && `enabled = ${repetition.enabled}`, ...settings];
  return lines.some(Boolean) && block('lifecycle', lines);
}

function encryptionBlock(encryption: Encryption): string {
  const { key, fallback } = encryption;
  const method = (of: Key) => `method = method.${of === 'unencrypted' ? 'unencrypted.none' : `aes_gcm.key${of}`}`;
  return block('terraform', [
    block('encryption', [
      ...keysOf(encryption).flatMap((number) => [
        // These are the cheapest settings that tofu accepts.
        block(`key_provider "pbkdf2" "key${number}"`, [
          `passphrase = var.passphrases["${number}"]`,
          'iterations = 200000',
          'hash_function = "sha256"',
        ]),
        `method "aes_gcm" "key${number}" { keys = key_provider.pbkdf2.key${number} }`,
      ]),
      [key, fallback].includes('unencrypted') && 'method "unencrypted" "none" {}',
      block('state', [method(key), fallback !== undefined && block('fallback', [method(fallback)])]),
      // Each encrypted target costs key derivations, so plans are encrypted under every other key only.
      key !== 'unencrypted' && key % 2 === 0 && block('plan', [method(key)]),
    ]),
  ]);
}

function keysOf(encryption: Encryption | undefined): number[] {
  return [encryption?.key, encryption?.fallback].filter((key) => typeof key === 'number');
}

export function block(header: string, lines: Line[]): string {
  const body = lines.filter(Boolean).map((line) => `  ${String(line).replaceAll('\n', '\n  ')}\n`);
  return `${header} {\n${body.join('')}}`;
}

function file(blocks: Line[]): string {
  return `${blocks.filter(Boolean).join('\n\n')}\n`;
}
