import type { Api } from './api.ts';
import type { TemplateParts } from './composition.ts';
import type { Module } from './module.ts';
import type { Settings } from './settings.ts';

// The parts of the template that turn the fields of a generated API into variables, and outputs into its status.

const INPUTS = String.raw`
{{- /* Takes a value and its mapping, and writes it as JSON with the module's own names. */}}
{{- define "value" }}
  {{- $value := first . }}
  {{- $mapping := last . }}
  {{- $parts := list }}
  {{- if $mapping.items }}
    {{- range $index, $item := $mapping.items }}
      {{- $parts = append $parts (include "value" (list (get $value (print "item" $index)) $item)) }}
    {{- end }}
    {{- printf "[%s]" (join "," $parts) }}
  {{- else if and $mapping.each (kindIs "slice" $value) }}
    {{- range $value }}
      {{- $parts = append $parts (include "value" (list . $mapping.each)) }}
    {{- end }}
    {{- printf "[%s]" (join "," $parts) }}
  {{- else if or $mapping.each $mapping.fields }}
    {{- range $key, $member := $value }}
      {{- $inner := $mapping.each | default (get ($mapping.fields | default dict) $key) | default dict }}
      {{- $parts = append $parts (printf "%s:%s" (toJson ($inner.name | default $key)) (include "value" (list $member $inner))) }}
    {{- end }}
    {{- printf "{%s}" (join "," $parts) }}
  {{- else }}
    {{- toJson $value }}
  {{- end }}
{{- end }}

{{- $members := $api.fixed }}
{{- range $field, $mapping := $api.variables }}
  {{- if hasKey $xr.spec $field }}
    {{- $members = append $members (printf "%s:%s" (toJson ($mapping.name | default $field)) (include "value" (list (get $xr.spec $field) $mapping))) }}
  {{- end }}
{{- end }}
{{- /* As text, since Crossplane's writes would make an emptied map null. They are read as YAML, which carries no controls. */}}
{{- $variables := printf "{%s}" (join "," $members) }}
{{- range concat (untilStep 127 160 1) (list 65279 65534 65535) }}
  {{- $variables = replace (printf "%c" .) (printf "\\u%04x" .) $variables }}
{{- end }}
{{- $forProvider := set $api.forProvider "varFiles" (list (dict "source" "Inline" "format" "JSON" "content" $variables)) }}

{{- $varsFrom := $api.fixedSecrets }}
{{- range $field, $variable := $api.secrets }}
  {{- with get $xr.spec $field }}
    {{- $varsFrom = append $varsFrom (dict "secretRef" (dict "name" .name) "keys" (list (dict "key" .key "as" $variable))) }}
  {{- end }}
{{- end }}
{{- if $varsFrom }}
  {{- $_ := set $forProvider "varsFrom" $varsFrom }}
{{- end }}
{{- $spec := dict "providerConfigRef" $api.providerConfigRef }}
`;

const OUTPUTS = `
{{- $outputs := dict }}
{{- range $field, $output := $api.outputs }}
  {{- $value := dig "outputs" $output nil $status }}
  {{- if not (kindIs "invalid" $value) }}
    {{- $_ := set $outputs $field $value }}
  {{- end }}
{{- end }}
{{- $_ := set $status "outputs" $outputs }}
`;

export function typedTemplate({ mappings }: Api, { location }: Module, settings: Settings): TemplateParts {
  const { kind, forProvider, providerConfigRef, allowAnyExternalName = false } = settings;
  const data = {
    // Or a Database and a Bucket of one name would have one Workspace.
    prefix: `${kind.toLowerCase()}-`,
    // Not `import`, by which a team could take in whatever the config can reach, and then destroy it.
    requests: ['approve', 'approved-by', 'acknowledge', 'moved-from', 'moved-to'],
    allowAnyExternalName,
    providerConfigRef: providerConfigRef ?? { kind: 'ClusterProviderConfig', name: 'default' },
    forProvider: { ...location, ...forProvider },
    ...mappings,
  };
  return { data, inputs: INPUTS, outputs: OUTPUTS };
}
