import { parse } from 'yaml';
import { crdFiles } from '../crds.ts';
import { code, page, plain, table } from './markdown.ts';

interface Schema {
  type?: string;
  description?: string;
  default?: unknown;
  enum?: string[];
  required?: string[];
  properties?: Record<string, Schema>;
  items?: Schema;
  additionalProperties?: Schema;
}

interface Crd {
  spec: { group: string; names: { kind: string }; versions: [{ schema: { openAPIV3Schema: Schema } }] };
}

type Row = [field: string, type: string, description: string];

const HEADINGS = ['Field', 'Type', 'Description'];
const KINDS = ['Workspace', 'ProviderConfig', 'ClusterProviderConfig', 'PlanPolicy'];

export function apiPage(): string {
  const crds = Object.values(crdFiles()).map((text): Crd => parse(text));
  const schemaOf = (group: string, kind: string): Schema | undefined =>
    crds.find(({ spec }) => spec.group === group && spec.names.kind === kind)?.spec.versions[0].schema.openAPIV3Schema;
  const section = (kind: string): string[] => {
    const schema = schemaOf('opentofu.m.upbound.io', kind);
    if (!schema) throw new Error(`no CRD defines ${kind}`);
    const older = schemaOf('opentofu.upbound.io', kind);
    const rows = rowsOfKind(schema);
    return [
      `## ${kind}`,
      plain(schema.description ?? ''),
      table(HEADINGS, rows),
      ...(older ? differences(kind, rows, rowsOfKind(older)) : []),
    ];
  };
  return page(
    'Fields',
    'These kinds are in `opentofu.m.upbound.io/v1beta1`. `Workspace` and `ProviderConfig` are also in\n`opentofu.upbound.io/v1beta1`, where they are cluster-scoped. `kubectl explain` has the same descriptions.',
    ...KINDS.flatMap(section),
  );
}

function differences(kind: string, namespaced: Row[], clusterScoped: Row[]): string[] {
  const own = clusterScoped.filter((row) => !namespaced.some((other) => String(other) === String(row)));
  const absent = namespaced
    .map(([field]) => field)
    .filter((field) => !clusterScoped.some(([other]) => other === field));
  return [
    `### Cluster-scoped ${kind}`,
    `It has the same fields${absent.length > 0 ? `, without ${absent.join(', ')}` : ''}. These differ, or are added:`,
    table(HEADINGS, own),
  ];
}

function rowsOfKind(schema: Schema): Row[] {
  return rowsOf(schema, '').filter(([field]) => /^`(spec|status)\./.test(field));
}

function rowsOf({ properties = {}, required = [] }: Schema, prefix: string): Row[] {
  return Object.entries(properties).flatMap(([name, field]): Row[] => {
    const facts = [
      plain(field.description ?? ''),
      field.default !== undefined && `Default: ${code(JSON.stringify(field.default))}.`,
      field.default === undefined && required.includes(name) && !prefix.startsWith('status') && 'Required.',
    ];
    const inner = field.items ? rowsOf(field.items, `${prefix}${name}[].`) : rowsOf(field, `${prefix}${name}.`);
    return [[code(prefix + name), typeOf(field), facts.filter(Boolean).join(' ')], ...inner];
  });
}

function typeOf({ type = 'any', enum: choices, items, additionalProperties: values }: Schema): string {
  if (choices) return choices.map(code).join(', ');
  if (items) return `list of ${typeOf(items)}`;
  return values ? `map of ${typeOf(values)}` : type;
}
