import fc from 'fast-check';
import { join as shellWords } from 'shlex';
import { expect, test } from 'vitest';
import { stringify as yaml } from 'yaml';
import { eventually, namespacedScope, type Tenant, useCluster, type WorkspaceHandle } from '../support/index.ts';
import { requestIn, stored } from '../support/records.ts';
import { A, failing, held, history, loseDisk, settled } from '../support/steps.ts';

const cluster = useCluster({ provider: { args: ['--debug'] } });

// Each secret has this at both ends of each line, so whatever is left of one shows, unless it is encoded.
const CANARY = /Zq\d|\dqZ/;
const PUNCTUATION = [...Array(94).keys()]
  .map((n) => String.fromCharCode(33 + n))
  .filter((char) => /[^a-z\d]/i.test(char));
const ODD = [' ', '  ', '\t', 'é', 'e\u0301', 'пароль', '密', '😀', '\u00a0', '\u2028', '\x1b', '${a}', '%{b}', '\\n'];

/** Between them they have every punctuation mark. The last has several lines. */
function secrets(seed: number): string[] {
  const all = [...PUNCTUATION, ...ODD];
  const [pieces] = fc.sample(fc.shuffledSubarray(all, { minLength: all.length }), { seed, numRuns: 1 });
  const lines = [0, 1, 2, 3, 4].map((n) => `Zq${n}${pieces.filter((_, index) => index % 5 === n).join('')}${n}qZ`);
  return [...lines.slice(0, 3), lines.slice(3).join('\n')];
}

/** Prints `local.secrets` in the plan, an address, a check, a command, its output and an error, also encoded. */
const PRINTING = `
locals {
  forms = flatten([for s in local.secrets : [
    s, jsonencode(s), jsonencode({ key = s }), urlencode(s), "<b64:\${base64encode(s)}>", "<b64:\${base64encode("\${s}\\n")}>",
  ]])
}
check "warns" {
  assert {
    condition     = length(local.forms) == 0
    error_message = local.secrets[0]
  }
}
resource "terraform_data" "a" {
  for_each = toset([local.secrets[1]])
  input    = local.forms
  provisioner "local-exec" {
    interpreter = concat(["sh", "-c", "printf '%s\\\\n' \\"$@\\"; printf '<hex:%s>\\\\n' $(printf %s \\"$1\\" | od -An -v -tx1 | tr -d ' \\\\n'); exit 1", "sh"], local.forms)
    command     = "the end"
  }
}
`;
const fromVariable = (type = '') => `variable "secrets" { ${type} }\nlocals { secrets = var.secrets }`;
const names = (values: string[]) => Object.fromEntries(values.map((value, n) => [`s${n}`, value]));
const fromEach = `${[0, 1, 2, 3].map((n) => `variable "s${n}" {}`).join('\n')}\nlocals { secrets = [var.s0, var.s1, var.s2, var.s3] }`;

async function credential(tenant: Tenant, content: string, reader: string) {
  const credentials = [tenant.credential('credentials', await tenant.secret({ file: content }), 'file')];
  return { declarations: reader, config: await tenant.config({ credentials }) };
}

async function upstream(tenant: Tenant, value: unknown, declarations: string) {
  const module = 'variable "v" {}\noutput "secrets" {\n value = var.v\n sensitive = true\n}';
  const source = await tenant.workspace({ module, varmap: { v: value } });
  return { declarations, forProvider: { varsFrom: [{ workspaceRef: { name: source.name } }] } };
}

async function varFile(tenant: Tenant, content: string, format: string) {
  const secretKeyRef = tenant.keyRef(await tenant.secret({ file: content }), 'file');
  return { declarations: fromVariable(), forProvider: { varFiles: [{ source: 'SecretKey', format, secretKeyRef }] } };
}

const WAYS_IN = {
  env: async (tenant: Tenant, values: string[]) => {
    const secret = await tenant.secret(names(values));
    const env = Object.keys(names(values)).map((key) => ({
      name: `TF_VAR_${key}`,
      secretKeyRef: tenant.keyRef(secret, key),
    }));
    return { declarations: fromEach, forProvider: { env } };
  },
  'varsFrom a Secret': async (tenant: Tenant, values: string[]) => ({
    declarations: fromEach,
    forProvider: { varsFrom: [{ secretRef: tenant.ref(await tenant.secret(names(values))) }] },
  }),
  'a JSON var file': (tenant: Tenant, values: string[]) => varFile(tenant, JSON.stringify({ secrets: values }), 'JSON'),
  'an HCL var file': (tenant: Tenant, values: string[]) =>
    varFile(tenant, `secrets = ${JSON.stringify(values, null, 2).replace(/([$%])\{/g, '$1$1{')}`, 'HCL'),
  'a sensitive output': (tenant: Tenant, values: string[]) => upstream(tenant, values, fromVariable()),
  'a sensitive output that is JSON': (tenant: Tenant, values: string[]) =>
    upstream(
      tenant,
      JSON.stringify({ values }),
      'variable "secrets" {}\nlocals { secrets = jsondecode(var.secrets).values }',
    ),
  'a YAML credential file': (tenant: Tenant, values: string[]) =>
    credential(
      tenant,
      yaml({ values }, { defaultStringType: 'QUOTE_DOUBLE' }).replaceAll('\u2028', '\\L'),
      'locals { secrets = yamldecode(file("credentials")).values }',
    ),
  'a shell credential file': (tenant: Tenant, values: string[]) =>
    credential(
      tenant,
      values.map((value, n) => `export S${n}=${shellWords([value])}\n`).join(''),
      `data "external" "read" {
        program = ["sh", "-c", ". ./credentials; node -p 'JSON.stringify(process.env, [0, 1, 2, 3].map(n => \\"S\\" + n))'"]
      }
      locals { secrets = values(data.external.read.result) }`,
    ),
};

/** All that someone without access to the Secrets can read. */
async function published(workspace: WorkspaceHandle): Promise<string> {
  const everything = [
    (await workspace.get()).status,
    await workspace.events(),
    await history(cluster, workspace),
    workspace.logLines(),
  ];
  return JSON.stringify(everything, null, 1);
}

test.concurrent.for(Object.entries(WAYS_IN).map(([way, supply], seed) => [way, supply, seed] as const))(
  'no secret that comes through %s is published',
  async ([, supply, seed]) => {
    const tenant = await cluster.tenant(namespacedScope);
    const { declarations, forProvider, config } = await supply(tenant, secrets(seed));
    const rules = { requireApproval: 'Always', maxApplyAttempts: 1, enableTofuCLILogging: true };
    const workspace = await tenant.workspace({ module: declarations + PRINTING, ...rules, ...forProvider }, { config });
    const waiting = await held(workspace, 'AwaitingApproval');
    const whileWaiting = await published(workspace);
    await workspace.annotate(requestIn(waiting.message));
    await failing(workspace, 'RetriesExhausted');
    const text = whileWaiting + (await published(workspace));

    for (const place of ['terraform_data.a[\\"***\\"]', '<b64:***', '<hex:***>', 'CheckFailed', 'the end'])
      expect(text).toContain(place);
    const leaks = new RegExp(`.{0,60}(${CANARY.source}|<(b64|hex):[a-zA-Z0-9]).{0,60}`, 'g');
    expect(text.match(leaks) ?? []).toEqual([]);
  },
);

test.concurrent('the value that a Secret had before is masked until it has left the state', async () => {
  const tenant = await cluster.tenant(namespacedScope);
  const secret = await tenant.secret({ value: 'Zq1-first' });
  const rotate = (value: string) => secret.patch({ stringData: { value } });
  const spec = (first: string) => ({
    module: `variable "value" {}
      resource "terraform_data" "first" {
        triggers_replace = "${first}"
        provisioner "local-exec" { command = "${first}" }
      }
      resource "terraform_data" "a" {
        input      = var.value
        depends_on = [terraform_data.first]
      }`,
    varsFrom: [{ secretRef: tenant.ref(secret) }],
    maxApplyAttempts: 1,
  });
  const showsReplacement = async (workspace: WorkspaceHandle) => {
    const [pending] = await history(cluster, workspace);
    expect(pending.plan).toContain('"***" -> "***"');
    expect(await published(workspace)).not.toMatch(CANARY);
  };
  const old = await tenant.workspace(spec('true'));
  await settled(old);

  // The apply fails before it reaches the resource, whose value is then two changes old.
  await old.update({ ...spec('false'), requireApproval: 'Always' });
  await rotate('Zq2-second');
  await eventually(() => showsReplacement(old));
  await old.update({ requireApproval: 'Never' });
  await failing(old, 'RetriesExhausted');
  await old.update({ requireApproval: 'Always' });
  await rotate('Zq3-third');
  await loseDisk(old);
  await failing(old, 'AwaitingApproval');
  await showsReplacement(old);

  const next = await tenant.workspace(spec('true'), {
    annotations: { [`${A}moved-from`]: old.name },
    connectionSecret: false,
  });
  await next.annotate(requestIn((await failing(next, 'StateConflict')).message));
  await settled(next);
  await eventually(async () => expect((await history(cluster, next)).at(-1).plan).toContain('"***" -> "***"'));
  expect(await published(next)).not.toMatch(CANARY);
  await eventually(async () => expect((await stored(cluster, next)).record).not.toHaveProperty('formerInputs'));
});
