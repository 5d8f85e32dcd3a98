import type { Draft } from './draft.ts';
import { addressOf, type Incident, providerOf, type Repetition, type Resource, type ResourceType } from './model.ts';
import { block } from './render.ts';
import { JSON_TEXTS, KEY_SETS, LISTS, ODD_VALUES, ORDINARY_VALUES, SENSITIVE_VALUES, TEXTS } from './values.ts';

/** Changes the draft and says what it changed. If it does not fit the draft, it changes nothing and gives no text. */
export type Edit = (draft: Draft) => string | false | undefined;

const PROVIDER_TYPES: ResourceType[] = ['random_uuid', 'local_file', 'local_file', 'time_static'];

const isBuiltIn = ({ type }: Resource) => type === 'terraform_data';
const isFile = ({ type }: Resource) => type === 'local_file';

/** An edit of one of the resources that `fits`. */
function onResource(
  change: (resource: Resource, draft: Draft) => Partial<Resource>,
  fits?: (resource: Resource, draft: Draft) => unknown,
): Edit {
  return (draft) => {
    const resource = draft.pickResource((candidate) => !fits || fits(candidate, draft));
    if (!resource) return undefined;
    const fields = change(resource, draft);
    const detail = `${addressOf(resource)} ${JSON.stringify(fields)}`;
    Object.assign(resource, fields);
    return detail;
  };
}

function link(field: 'dependsOn' | 'refersTo' | 'replaceTriggeredBy', fits = (_: Resource) => true): Edit {
  const earlier = ({ child, number }: Resource, { model }: Draft) =>
    model.resources.filter((other) => other.child === child && other.number < number);
  return onResource(
    (resource, draft) => ({ [field]: draft.pick(earlier(resource, draft))?.number }),
    (resource, draft) => fits(resource) && earlier(resource, draft).length > 0,
  );
}

function repeat(choose: (draft: Draft) => Repetition): Edit {
  return (draft) => {
    const child = draft.chance(35) && draft.pick(draft.model.children);
    if (!child) return onResource(() => ({ repetition: choose(draft), isImported: false }))(draft);
    child.repetition = choose(draft);
    return `module.${child.name} ${JSON.stringify(child.repetition)}`;
  };
}

/** Gives a resource one of the values, and adds an output with another. */
function useValues(values: string[], isSensitive: boolean): Edit {
  return (draft) => {
    const changed = onResource(() => ({ value: draft.random.pick(values) }))(draft);
    return [changed, addOutput(draft, draft.random.pick(values), isSensitive)].filter(Boolean).join(', ');
  };
}

function addOutput(draft: Draft, value: string | number, isSensitive: boolean): string {
  const output = { name: `o${draft.nextNumber()}`, value, isSensitive };
  draft.model.outputs.push(output);
  return `output ${JSON.stringify(output)}`;
}

function addBlock({ model }: Draft, ...blocks: string[]): string {
  const text = blocks.join('\n');
  model.blocks.push(text);
  return text.replace(/\s+/g, ' ');
}

function addCheck(draft: Draft, condition: string, data?: string): string {
  const name = `c${draft.nextNumber()}`;
  const assertion = block('assert', [`condition = ${condition}`, `error_message = "${name} does not hold."`]);
  return addBlock(draft, block(`check "${name}"`, [data, assertion]));
}

function settingSource(name: string): string {
  return `data "local_file" "${name}" { filename = "\${var.world}/setting" }`;
}

function move(destination: (draft: Draft) => Partial<Resource> | undefined): Edit {
  return (draft) => {
    // A file has its module in its name, so moving it would be a replacement.
    const resource = draft.pickResource((each) => !each.child && !isFile(each) && !each.usesAlias);
    const fields = resource && destination(draft);
    if (!resource || !fields) return undefined;
    const from = addressOf(resource);
    Object.assign(resource, fields, { isImported: false });
    return addBlock(draft, block('moved', [`from = ${from}`, `to = ${addressOf(resource)}`]));
  };
}

function happen(draft: Draft, incident: Incident): string {
  draft.incidents.push(incident);
  return Object.values(incident).slice(1).join(' ');
}

function onFiles(kind: 'delete-files' | 'overwrite-files'): Edit {
  return (draft) => {
    const resource = draft.pick(draft.lastGood.resources.filter(isFile));
    return resource && happen(draft, { kind, prefix: `r${resource.number}-` });
  };
}

/** Edits that add something. The first step of a series is made of these. */
export const ADDITIONS: Record<string, Edit> = {
  'add-resource': (draft) =>
    addressOf(draft.addResource('terraform_data', { child: draft.pick([undefined, ...draft.model.children])?.name })),
  'add-provider': (draft) =>
    draft.setup.hasProviders && addressOf(draft.addResource(draft.random.pick(PROVIDER_TYPES))),
  'add-alias': (draft) => {
    const resource = draft.pickResource((each) => !isBuiltIn(each) && !each.child && !each.usesAlias);
    if (!resource) return undefined;
    resource.usesAlias = true;
    draft.model.aliases = [...new Set([...draft.model.aliases, providerOf(resource)])];
    return addressOf(resource);
  },
  'add-child-module': (draft) => {
    if (draft.setup.source === 'inline') return undefined;
    const name = `m${draft.nextNumber()}`;
    draft.model.children.push({ name });
    const type = draft.setup.hasProviders && draft.chance(40) ? draft.random.pick(PROVIDER_TYPES) : 'terraform_data';
    return addressOf(draft.addResource(type, { child: name }));
  },
  'add-output': (draft) => {
    const resource = draft.chance(50) && draft.pickResource(({ child }) => !child);
    return addOutput(draft, resource ? resource.number : draft.random.pick(ORDINARY_VALUES), false);
  },
  count: repeat((draft) => ({ count: draft.random.between(0, 4) })),
  for_each: repeat((draft) => ({ keys: draft.random.pick(KEY_SETS) })),
  enabled: repeat((draft) => ({ enabled: draft.chance(40) })),
  import: (draft) => {
    const types: ResourceType[] = draft.setup.hasProviders ? ['random_uuid', 'time_static'] : ['terraform_data'];
    return addressOf(draft.addResource(draft.random.pick(types), { isImported: true }));
  },
  check: (draft) => addCheck(draft, draft.random.pick(['var.world != ""', 'var.world == ""', 'var.text == "plain"'])),
  depends_on: link('dependsOn'),
  reference: link('refersTo', isBuiltIn),
  replace_triggered_by: link('replaceTriggeredBy'),
  create_before_destroy: onResource(({ createBeforeDestroy }) => ({ createBeforeDestroy: !createBeforeDestroy })),
  ignore_changes: onResource(({ ignoresChanges }) => ({ ignoresChanges: !ignoresChanges })),
  'sensitive-value': useValues(SENSITIVE_VALUES, true),
  'odd-value': (draft) => useValues(ODD_VALUES, draft.chance(20))(draft),
  'ephemeral-variable': (draft) => addressOf(draft.addResource('terraform_data', { ephemeral: 'variable' })),
};

/** Edits that should apply. Some combinations of them do not, and then both sides have to fail. */
export const CHANGES: Record<string, Edit> = {
  'change-value': onResource((_, draft) => ({ value: draft.random.pick(ORDINARY_VALUES) })),
  'replace-resource': onResource(({ version }) => ({ version: version + 1 })),
  'change-variables': (draft) => {
    const { random, model } = draft;
    const [secret, token] = [`secret-${draft.nextNumber()}`, `token-${draft.nextNumber()}`];
    const fresh = { text: random.pick(TEXTS), list: random.pick(LISTS), json: random.pick(JSON_TEXTS), secret, token };
    const changed = Object.fromEntries(Object.entries(fresh).filter(() => draft.chance(60)));
    Object.assign(model.variables, changed);
    return JSON.stringify(changed);
  },
  'drop-resource': (draft) => {
    const resource = draft.pickResource();
    draft.dropResources((each) => each === resource);
    return resource && addressOf(resource);
  },
  'drop-provider': (draft) => {
    const resource = draft.pickResource((each) => !isBuiltIn(each));
    draft.dropResources(({ type }) => type === resource?.type);
    return resource && providerOf(resource);
  },
  'drop-alias': (draft) => {
    const provider = draft.model.aliases.pop();
    for (const resource of draft.model.resources) if (providerOf(resource) === provider) resource.usesAlias = false;
    return provider;
  },
  'drop-child-module': (draft) => {
    const child = draft.model.children.shift();
    if (child) draft.dropResources((resource) => resource.child === child.name);
    return child?.name;
  },
  'drop-output': ({ model }) => model.outputs.shift()?.name,
  'drop-block': ({ model }) => model.blocks.shift()?.replace(/\s+/g, ' '),
  'drop-repetition': onResource(
    () => ({ repetition: undefined }),
    ({ repetition }) => repetition,
  ),
  'toggle-sensitive-output': (draft) => {
    const output = draft.pick(draft.model.outputs.filter(({ value }) => !SENSITIVE_VALUES.includes(String(value))));
    if (output) output.isSensitive = !output.isSensitive;
    return output?.name;
  },
  moved: move((draft) => ({ name: `renamed${draft.nextNumber()}` })),
  'moved-into-module': move((draft) => {
    const child = draft.pick(draft.model.children.filter(({ repetition }) => !repetition));
    return child && { child: child.name };
  }),
  removed: (draft) => {
    const resource = draft.pickResource();
    if (!resource) return undefined;
    draft.dropResources((each) => each === resource);
    const lifecycle = `lifecycle { destroy = ${draft.chance(30)} }`;
    return addBlock(draft, block('removed', [`from = ${addressOf(resource)}`, lifecycle]));
  },
  'ephemeral-resource': (draft) =>
    draft.setup.hasProviders && addressOf(draft.addResource('terraform_data', { ephemeral: 'resource' })),
  'data-source': (draft) => {
    if (!draft.setup.hasProviders) return undefined;
    const name = `d${draft.nextNumber()}`;
    const output = draft.chance(50) ? [`output "${name}" { value = data.local_file.${name}.content }`] : [];
    return addBlock(draft, settingSource(name), ...output);
  },
  'check-with-data-source': (draft) => {
    if (!draft.setup.hasProviders) return undefined;
    const name = `d${draft.nextNumber()}`;
    return addCheck(draft, `data.local_file.${name}.content == "initial"`, settingSource(name));
  },
  'need-two-applies': (draft) => {
    if (!draft.setup.hasProviders) return undefined;
    const name = `d${draft.nextNumber()}`;
    const path = `$TF_VAR_world/files/${name}`;
    const program = JSON.stringify(['sh', '-c', `cat ${path} 2>/dev/null || echo {}`]);
    const command = JSON.stringify(`echo '{"made": "yes"}' > ${path}`);
    return addBlock(
      draft,
      `data "external" "${name}" { program = ${program} }`,
      block(`resource "terraform_data" "${name}"`, [
        `input = data.external.${name}.result`,
        `provisioner "local-exec" { command = ${command} }`,
      ]),
    );
  },
  'outside-deletion': onFiles('delete-files'),
  'outside-change': onFiles('overwrite-files'),
  'outside-setting': (draft) => happen(draft, { kind: 'change-setting', content: `setting ${draft.nextNumber()}` }),
  'lose-disk': (draft) => happen(draft, { kind: 'lose-disk' }),
};

/** Edits that are meant to fail the plan or the apply, until one of `RECOVERIES` follows. */
export const FAILURES: Record<string, Edit> = {
  'fail-provisioner': onResource(({ version }) => ({ fault: 'provisioner', version: version + 1 })),
  'fail-new-resource': (draft) => addressOf(draft.addResource('terraform_data', { fault: 'provisioner' })),
  'fail-precondition': onResource(() => ({ fault: 'precondition' })),
  'fail-postcondition': onResource(({ version }) => ({ fault: 'postcondition', version: version + 1 })),
  prevent_destroy: onResource(({ version }, draft) => ({
    preventsDestroy: true,
    version: version + draft.random.between(0, 2),
  })),
  'syntax-error': ({ model }) => {
    model.fault = 'syntax';
    return '';
  },
  'wrong-passphrase': ({ model }) => {
    if (!model.encryption) return undefined;
    model.fault = 'passphrase';
    return '';
  },
  'drop-alias-in-use': (draft) => {
    const provider = draft.model.aliases.pop();
    draft.dropResources((resource) => Boolean(resource.usesAlias) && providerOf(resource) === provider);
    return provider;
  },
  outage: (draft) => {
    const replaced = onResource(({ version }) => ({ version: version + 1 }), isBuiltIn)(draft);
    if (!replaced) return undefined;
    draft.hasOutage = true;
    happen(draft, { kind: 'begin-outage' });
    return replaced;
  },
};

function recover(draft: Draft): string {
  if (draft.hasOutage) happen(draft, { kind: 'end-outage' });
  Object.assign(draft, { isBroken: false, hasOutage: false });
  return '';
}

export const RECOVERIES: Record<string, Edit> = {
  rollback: (draft) => {
    // The keys stay, because the failed apply may have written the state with the new one.
    draft.model = { ...structuredClone(draft.lastGood), encryption: draft.model.encryption };
    return recover(draft);
  },
  repair: (draft) => {
    const { model, lastGood } = draft;
    for (const resource of model.resources) Object.assign(resource, { fault: undefined, preventsDestroy: false });
    Object.assign(model, { fault: undefined, aliases: [...new Set([...model.aliases, ...lastGood.aliases])] });
    return recover(draft);
  },
};

/** The steps that OpenTofu's manual gives. Each needs the one before it to have been applied. */
export const ENCRYPTION: Record<string, Edit> = {
  'encryption-on': (draft) => {
    if (draft.model.encryption) return undefined;
    draft.model.encryption = { key: draft.nextNumber(), fallback: 'unencrypted' };
    return JSON.stringify(draft.model.encryption);
  },
  'encryption-rotate': (draft) => {
    const { key, fallback } = draft.model.encryption ?? {};
    if (typeof key !== 'number' || typeof fallback === 'number') return undefined;
    draft.model.encryption = { key: draft.nextNumber(), fallback: key };
    return JSON.stringify(draft.model.encryption);
  },
  'encryption-drop-fallback': ({ model }) => {
    const { key, fallback } = model.encryption ?? {};
    if (fallback === undefined) return undefined;
    model.encryption = typeof key === 'number' ? { key } : undefined;
    return String(fallback);
  },
  'encryption-off': ({ model }) => {
    const { key, fallback } = model.encryption ?? {};
    if (key === undefined || fallback !== undefined) return undefined;
    model.encryption = { key: 'unencrypted', fallback: key };
    return JSON.stringify(model.encryption);
  },
};
