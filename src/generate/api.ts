import type { VariableSource } from '../api/steering-schema.ts';
import { isJsonObject, type Json, stringifyExact } from '../common/json.ts';
import { listSome, truncate } from '../common/text.ts';
import { COMMON_FIELDS } from './definition.ts';
import { FieldNames } from './field-names.ts';
import type { ModuleInterface, Variable } from './inspect.ts';
import type { Settings } from './settings.ts';
import {
  ANY,
  asField,
  inHcl,
  type Mapping,
  mismatchOf,
  OBJECT,
  propertiesOf,
  type Schema,
  translate,
  withName,
} from './types.ts';

/** What becomes of a module's variables and outputs. */
export interface Api {
  spec: Schema;
  outputs: Schema;
  /** For the template. All but the fixed ones are by field. */
  mappings: {
    variables: Record<string, Mapping>;
    secrets: Record<string, string>;
    outputs: Record<string, string>;
    /** Members of a JSON object, as text, so that numbers keep their digits. */
    fixed: string[];
    fixedSecrets: VariableSource[];
  };
}

export const DEFAULT_PREFIX = "The module's default is ";
export const SECRET_PREFIX = 'The value in the Secret is of the type ';
const MAX_DEFAULT_LENGTH = 200;
const OUTPUT = 'output.';
const TAKEN = {
  crossplane: "Crossplane's own field",
  ...Object.fromEntries(Object.keys(COMMON_FIELDS).map((field) => [field, 'the field that every such API has'])),
};
const SECRET_REF: Schema = {
  type: 'object',
  required: ['name', 'key'],
  properties: {
    name: { type: 'string', minLength: 1, description: 'Name of a Secret in this namespace.' },
    key: { type: 'string', minLength: 1, description: 'Its key that has the value. Write a list or a map as JSON.' },
  },
};

export function apiOf({ variables = {}, outputs = {}, choosingCode = [] }: ModuleInterface, settings: Settings): Api {
  const { expose, hide = [], fix = {}, secrets = [] } = settings;
  requireKnownNames({ variables, outputs }, settings);
  const names = new FieldNames(settings.rename);
  const [nameOfField, nameOfOutput] = [names.inOneObject(TAKEN), names.inOneObject()];
  const mappings: Api['mappings'] = { variables: {}, secrets: {}, outputs: {}, fixed: [], fixedSecrets: [] };

  const fields = Object.entries(variables).flatMap(([name, variable]) => {
    const { type = 'dynamic', required: isRequired } = variable;
    const isSecret = Boolean(variable.sensitive || variable.ephemeral || secrets.includes(name));
    const fixed = Object.hasOwn(fix, name) ? fix[name] : undefined;
    if (fixed !== undefined && isSecret) mappings.fixedSecrets.push(fixedSecret(name, fixed));
    else if (fixed !== undefined) mappings.fixed.push(fixedValue(name, variable, fixed));
    if (fixed !== undefined) return [];
    if (hide.includes(name) || expose?.includes(name) === false) {
      if (isRequired)
        throw new Error(`the variable ${name} has no default, so it must be exposed, or have a value in fix`);
      return [];
    }
    if (choosingCode.includes(name))
      throw new Error(
        `the variable ${name} says where a module comes from, so a team could bring its own code. Put it in fix or hide`,
      );
    const field = nameOfField(name, name, isSecret ? 'SecretRef' : '');
    const { schema, mapping } = isSecret ? { schema: SECRET_REF, mapping: {} } : translate(type, name, names);
    if (isSecret) mappings.secrets[field] = name;
    else mappings.variables[field] = withName(name, field, mapping);
    return {
      field,
      isRequired,
      schema: { description: descriptionOf(name, variable, isSecret ? undefined : mapping), ...schema },
    };
  });

  const shown = Object.entries(outputs).filter(([name, { sensitive }]) => !sensitive && !hide.includes(OUTPUT + name));
  const outputFields = shown.map(([name, { description = `The output ${name}.` }]) => {
    const field = nameOfOutput(OUTPUT + name, name);
    mappings.outputs[field] = name;
    return { field, schema: { description: description.trim(), ...ANY } };
  });
  if (names.unused.length > 0) throw new Error(`rename has ${listSome(names.unused)}, which the API has no field for`);
  return { spec: propertiesOf(fields), outputs: { ...OBJECT, ...propertiesOf(outputFields) }, mappings };
}

/** A mistyped name must not leave a variable open that was meant to be fixed or hidden. */
function requireKnownNames(
  { variables = {}, outputs = {} }: ModuleInterface,
  { expose = [], hide = [], fix = {}, secrets = [] }: Settings,
): void {
  const known = Object.keys(variables);
  const hideable = [...known, ...Object.keys(outputs).map((name) => OUTPUT + name)];
  for (const [setting, given] of Object.entries({ expose, hide, secrets, fix: Object.keys(fix) })) {
    const unknown = given.filter((name) => !(setting === 'hide' ? hideable : known).includes(name));
    if (unknown.length > 0)
      throw new Error(
        `${setting} has ${listSome(unknown)}, which the module does not have. Name whole variables as the module does${setting === 'hide' ? ', and outputs as output.NAME' : ''}`,
      );
  }
  const both = expose.filter((name) => hide.includes(name) || Object.hasOwn(fix, name));
  if (both.length > 0) throw new Error(`expose has ${listSome(both)}, which is also hidden or fixed`);
}

function fixedValue(name: string, { type = 'dynamic', required }: Variable, value: Json): string {
  if (value === null && required) throw new Error(`fix.${name} has no value`);
  const mismatch = mismatchOf(type, value, `fix.${name}`);
  if (mismatch) throw new Error(mismatch);
  return `${JSON.stringify(name)}:${stringifyExact(value)}`;
}

function fixedSecret(variable: string, reference: Json): VariableSource {
  const { name, key, ...rest } = isJsonObject(reference) ? reference : ({} as Record<string, Json>);
  if (typeof name !== 'string' || typeof key !== 'string' || Object.keys(rest).length > 0)
    throw new Error(`the variable ${variable} is sensitive, so fix.${variable} must be the {name, key} of a Secret`);
  return { secretRef: { name }, keys: [{ key, as: variable }] };
}

/** A secret has no mapping. The default is not given to the schema, or objects would keep it after the module has changed it. */
function descriptionOf(name: string, variable: Variable, mapping: Mapping | undefined): string {
  const { description, deprecated, type = 'dynamic', default: value = null } = variable;
  return [
    description?.trim() || `The variable ${name}.`,
    deprecated && `Deprecated: ${deprecated.trim()}`,
    mapping
      ? value !== null && DEFAULT_PREFIX + truncate(stringifyExact(asField(value as Json, mapping)), MAX_DEFAULT_LENGTH)
      : SECRET_PREFIX + inHcl(type),
  ]
    .filter(Boolean)
    .join('\n');
}
