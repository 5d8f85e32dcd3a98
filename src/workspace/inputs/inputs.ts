import type { EnvironmentVariable } from '../../api/environment.ts';
import type { Workspace } from '../../api/model.ts';
import { wrapError } from '../../common/errors.ts';
import { canonicalJson, requireShallow, stringifyExact } from '../../common/json.ts';
import { asPlainUtf8 } from '../../common/text.ts';
import { EXTERNAL_NAME, externalName } from '../../crossplane/annotations.ts';
import { nameOf, type ObjectName } from '../../kube/objects.ts';
import { BACKEND_FILE, CONFIGURATION_FILE, type GeneratedFile, type ModuleSpec } from '../../runner/protocol/module.ts';
import { identityOfConfig, type ResolvedConfig } from './config.ts';
import { type InputSnapshot, type References, required } from './references.ts';
import { resolveVarsFrom } from './vars-from.ts';

// These names are the original provider's. Modules and scripts may rely on them.
const PROVIDER_CONFIG_FILE = 'crossplane-provider-config.tf';
const VARS_FROM_FILE = 'crossplane-vars-from.tfvars.json';
const varFileName = (index: number, isJson: boolean): string =>
  `crossplane-provider-opentofu-${index}.tfvars${isJson ? '.json' : ''}`;

/** Files that tofu parses itself. All others are written byte for byte. */
const READ_BY_TOFU = /\.(tf|tofu|tfvars|tfbackend)(\.json)?$|^\.tofurc$/;

/** Everything that a run takes from the spec and what it refers to. */
export interface Inputs
  extends Pick<ModuleSpec, 'files' | 'credentials' | 'env' | 'downloadEnv' | 'variables' | 'pluginCache'> {
  /** What all this was read from. */
  snapshot: InputSnapshot;
  /** The same without who may use the config and where it runs, which change nothing that is applied. */
  read: InputSnapshot;
}

export async function resolveInputs(
  workspace: Workspace,
  config: ResolvedConfig,
  references: References,
): Promise<Inputs> {
  const { forProvider } = workspace.spec;
  const credentials = await wrapError('cannot get credentials', () => credentialFiles(config, references));
  const varFiles = await wrapError('cannot get tfvars', () => variableFiles(workspace, references));
  const downloadEnv = await wrapError('cannot resolve variables', () =>
    environment(config, config.spec.env, references),
  );
  const ownEnv = await wrapError('cannot resolve variables', () => environment(workspace, forProvider.env, references));
  const varsFrom = await resolveVarsFrom(workspace, references);
  const varsFromFiles =
    Object.keys(varsFrom.typed).length > 0 ? [textFile(VARS_FROM_FILE, canonicalJson(varsFrom.typed))] : [];
  const env = { ...downloadEnv, ...ownEnv, ...varsFrom.env };
  const module = await wrapError('cannot get tofu module', () => moduleFiles(workspace, references));
  if (env.TF_WORKSPACE && env.TF_WORKSPACE !== externalName(workspace)) {
    throw new Error(`env sets TF_WORKSPACE; choose the tofu workspace with the annotation ${EXTERNAL_NAME} instead`);
  }
  const { runner: _, allowedNamespaces: __, ...applied } = config.spec;
  return {
    files: [...new Map([...module, ...credentials, ...configFiles(config), ...varsFromFiles, ...varFiles])],
    credentials,
    env,
    downloadEnv,
    variables: [
      ...varsFromFiles.map(([name]) => `-var-file=${name}`),
      ...(forProvider.vars ?? []).map(({ key, value }) => `-var=${key}=${value}`),
      ...varFiles.map(([name]) => `-var-file=${name}`),
    ],
    pluginCache: config.spec.pluginCache,
    snapshot: { ...references.used, [identityOfConfig(config)]: config.spec },
    read: { ...references.used, [identityOfConfig(config)]: applied },
  };
}

function textFile(name: string, content: string | Buffer): GeneratedFile {
  const text = asPlainUtf8(Buffer.from(content));
  // A heredoc on the last line needs its line end, which YAML's |- drops.
  return [name, text.length === 0 || text.at(-1) === 0x0a ? text : Buffer.concat([text, Buffer.from('\n')])];
}

async function moduleFiles(workspace: Workspace, references: References): Promise<GeneratedFile[]> {
  const { source, module, inlineFormat } = workspace.spec.forProvider;
  if (source === 'Inline') return [textFile(inlineFormat === 'JSON' ? 'main.tf.json' : 'main.tf', module)];
  if (source !== 'ConfigMap') return [];
  const files = [...(await references.configMap(workspace, moduleConfigMap(workspace)))];
  // With only the config's own file to go by, tofu would plan to destroy everything.
  if (!files.some(([name]) => CONFIGURATION_FILE.test(name)))
    throw new Error(`ConfigMap ${module} has no .tf or .tofu key`);
  return files.map(([name, content]) => anyFile(name, content));
}

export function moduleConfigMap({ metadata, spec: { forProvider } }: Workspace): ObjectName {
  const { name, namespace = metadata.namespace } = nameOf(forProvider.module.trim());
  if (!namespace) throw new Error(`module must be the namespace/name of a ConfigMap, not "${forProvider.module}"`);
  if (metadata.namespace && namespace !== metadata.namespace) {
    throw new Error(`a Workspace in ${metadata.namespace} cannot read a ConfigMap in ${namespace}`);
  }
  return { namespace, name };
}

function anyFile(name: string, content: Buffer): GeneratedFile {
  return READ_BY_TOFU.test(name) ? textFile(name, content) : [name, content];
}

function configFiles({ spec: { configuration, backendFile } }: ResolvedConfig): GeneratedFile[] {
  return [
    ...(configuration === undefined ? [] : [textFile(PROVIDER_CONFIG_FILE, configuration)]),
    ...(backendFile === undefined ? [] : [textFile(BACKEND_FILE, backendFile)]),
  ];
}

async function credentialFiles(config: ResolvedConfig, references: References): Promise<GeneratedFile[]> {
  const files: GeneratedFile[] = [];
  for (const credential of config.spec.credentials ?? []) {
    const name = credential.filename.split('/').findLast(Boolean) ?? '';
    if (/^\.{0,2}$|\0/.test(name)) throw new Error(`filename "${credential.filename}" does not name a file`);
    const content = await wrapError(name, () => references.credential(config, credential));
    files.push(anyFile(name, content));
  }
  return files;
}

async function variableFiles(workspace: Workspace, references: References): Promise<GeneratedFile[]> {
  const { varFiles = [], varmap } = workspace.spec.forProvider;
  const files: GeneratedFile[] = [];
  for (const [index, { source, format, content: inline, configMapKeyRef, secretKeyRef }] of varFiles.entries()) {
    const content = await wrapError(`varFiles[${index}]`, async () => {
      if (source === 'Inline') return required(inline, source, 'content');
      return source === 'SecretKey'
        ? references.secretKey(workspace, required(secretKeyRef, source, 'secretKeyRef'))
        : references.configMapKey(workspace, required(configMapKeyRef, source, 'configMapKeyRef'));
    });
    files.push(textFile(varFileName(index, format === 'JSON'), content));
  }
  requireShallow('varmap', varmap);
  if (varmap) files.push(textFile(varFileName(files.length, true), stringifyExact(varmap)));
  return files;
}

async function environment(
  from: { metadata: ObjectName },
  variables: EnvironmentVariable[] | undefined,
  references: References,
): Promise<Record<string, string>> {
  const entries: [string, string][] = [];
  for (const { name, value, configMapKeyRef, secretKeyRef } of variables ?? []) {
    if (!/^[^=\0]+$/.test(name)) throw new Error(`"${name}" cannot be the name of an environment variable`);
    const content = await wrapError(`env ${name}`, async () => {
      if (value) return value;
      if (configMapKeyRef) return references.configMapKey(from, configMapKeyRef);
      return secretKeyRef ? references.secretKey(from, secretKeyRef) : '';
    });
    entries.push([name, content.toString()]);
  }
  return Object.fromEntries(entries);
}
