import { AS_WRITTEN, type CompositeKind, nameOf } from './definition.ts';
import { withEscapes } from './yaml.ts';

// The Composition of a composite that makes one Workspace. TofuWorkspace and every generated API share this template.
// It writes JSON, and every value goes through toJson, so nobody's text can become structure.

/** What a kind of composite adds to the template. */
export interface TemplateParts {
  /** The template has it as `$api`. */
  data: TemplateData;
  /** Sets `$forProvider` and `$spec` from `$xr`. */
  inputs: string;
  /** May change `$status.outputs`. */
  outputs: string;
}

export interface TemplateData {
  /** Goes before the name of a composite to make that of its Workspace. */
  prefix: string;
  /** The annotations that are passed on. */
  requests: string[];
  allowAnyExternalName: boolean;
  [more: string]: unknown;
}

export const FUNCTIONS = { 'function-go-templating': 'v0.12.0', 'function-auto-ready': 'v0.7.0' };

const WORKSPACE = `
{{- $secretName := $xr.spec.connectionSecretName | default (print $name "-connection") }}
{{- $_ := set $spec "forProvider" $forProvider }}
{{- $_ := set $spec "writeConnectionSecretToRef" (dict "name" $secretName) }}
{{- $_ := set $spec "managementPolicies" (list "*") }}
{{- if eq $xr.spec.deletionPolicy "Orphan" }}
  {{- $_ := set $spec "managementPolicies" (list "Observe" "Create" "Update" "LateInitialize") }}
{{- end }}
{{- $digest := toJson $spec | sha256sum | trunc 16 }}

{{- $annotations := dict "gotemplating.fn.crossplane.io/composition-resource-name" "workspace" $api.digest $digest }}
{{- range $request := $api.requests }}
  {{- $annotation := print "opentofu.upbound.io/" $request }}
  {{- with dig "metadata" "annotations" $annotation "" $xr }}
    {{- $_ := set $annotations $annotation . }}
  {{- end }}
{{- end }}

{{- /* No namespace has a dot, so teams cannot collide. A move keeps the external name of the old Workspace. */}}
{{- $origin := get $annotations "opentofu.upbound.io/moved-from" | trim | default $name }}
{{- $externalName := ternary $origin (print $xr.metadata.namespace "/" $origin) (contains "/" $origin) | trimPrefix "/" | replace "/" "." }}
{{- /* The kubernetes backend takes 63 characters. */}}
{{- if gt (len $externalName) 63 }}
  {{- $externalName = print (trunc 51 $externalName) (sha256sum $externalName | trunc 12) }}
{{- end }}
{{- /* Once there is a state, its name stays, whatever becomes of moved-from. */}}
{{- $workspace := getComposedResource . "workspace" | default dict }}
{{- if or (dig "status" "atProvider" "movedFrom" "" $workspace) (dig "metadata" "annotations" "opentofu.upbound.io/last-state" "" $workspace) }}
  {{- $externalName = dig "metadata" "annotations" "crossplane.io/external-name" $externalName $workspace }}
{{- end }}
{{- $isDerived := not $xr.spec.externalName }}
{{- $externalName = $xr.spec.externalName | default $externalName }}
{{- $isOwn := or (hasPrefix (print $xr.metadata.namespace ".") $externalName) (and $isDerived (not (contains "/" $origin))) }}
{{- if not (or $api.allowAnyExternalName $isOwn) }}
  {{- fail (print "externalName and moved-from must lead to a state of this namespace, whose name begins with " $xr.metadata.namespace ".") }}
{{- end }}
{{- $_ := set $annotations "crossplane.io/external-name" $externalName }}
{
  "apiVersion": "opentofu.m.upbound.io/v1beta1",
  "kind": "Workspace",
  "metadata": { "name": {{ toJson $name }}, "annotations": {{ toJson $annotations }} },
  "spec": {{ toJson $spec }}
}

{{- /* Only the Workspace's status is read. Its connection details hold the sensitive outputs. */}}
{{- $status := pick (dig "status" "atProvider" dict $workspace) "outputs" "plan" "hold" "failedChecks" }}
`;

const STATUS = `
{{- $_ := set $status "workspaceName" $name }}
{{- $_ := set $status "externalName" $externalName }}
{{- $_ := set $status "connectionSecretName" $secretName }}
{{- $_ := set $status "observedGeneration" (int64 $xr.metadata.generation) }}

{{- /* A verdict on an earlier spec must not pass a health check, so it counts as Pending. */}}
{{- $_ := set $status "upToDate" "Pending" }}
{{- $hasSpec := eq $digest (dig "metadata" "annotations" $api.digest "" $workspace) }}
{{- range dig "status" "conditions" list $workspace }}
  {{- if and $hasSpec (eq (int64 .observedGeneration) (int64 $workspace.metadata.generation)) }}
    {{- if eq .type "UpToDate" }}
      {{- $_ := set $status "upToDate" .reason }}
    {{- else if and (eq .type "Synced") (eq .reason "ReconcileError") }}
      {{- $_ := set $status "message" (.message | default .reason) }}
    {{- end }}
  {{- end }}
{{- end }}
{ "apiVersion": {{ toJson $xr.apiVersion }}, "kind": {{ toJson $xr.kind }}, "status": {{ toJson $status }} }
`;

export function compositionOf(
  composite: CompositeKind,
  { data, inputs, outputs }: TemplateParts,
  labels?: Record<string, string>,
): object {
  const { group, version, kind } = composite;
  const head = [
    `{{- $api := mustFromJson \`${asRawString({ digest: `${group}/spec-digest`, ...data })}\` }}`,
    '{{- $xr := .observed.composite.resource }}',
    '{{- $name := print $api.prefix $xr.metadata.name }}',
  ];
  const template = [head.join('\n'), inputs, WORKSPACE, outputs, STATUS]
    .filter(Boolean)
    .map((part) => part.trim())
    .join('\n\n');
  const input = {
    apiVersion: 'gotemplating.fn.crossplane.io/v1beta1',
    kind: 'GoTemplate',
    source: 'Inline',
    inline: { template: `${template}\n` },
  };
  return {
    apiVersion: 'apiextensions.crossplane.io/v1',
    kind: 'Composition',
    metadata: { name: nameOf(composite), labels, annotations: AS_WRITTEN },
    spec: {
      compositeTypeRef: { apiVersion: `${group}/${version}`, kind },
      mode: 'Pipeline',
      pipeline: [
        { step: 'workspace', functionRef: { name: 'crossplane-contrib-function-go-templating' }, input },
        { step: 'ready', functionRef: { name: 'crossplane-contrib-function-auto-ready' } },
      ],
    },
  };
}

/** JSON with a line for each field or variable. Only a backtick could end the string. */
function asRawString(data: object): string {
  const format = (value: unknown, indent: string): string => {
    const isNested = typeof value === 'object' && value !== null && !Array.isArray(value) && indent.length < 4;
    const members = isNested ? Object.entries(value).filter(([, member]) => member !== undefined) : [];
    if (members.length === 0) return JSON.stringify(value);
    const lines = members.map(([key, member]) => `${indent}  ${JSON.stringify(key)}: ${format(member, `${indent}  `)}`);
    return `{\n${lines.join(',\n')}\n${indent}}`;
  };
  return withEscapes(format(data, '')).replaceAll('`', '\\u0060');
}
