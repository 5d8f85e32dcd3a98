apiVersion: apiextensions.crossplane.io/v1
kind: Composition
metadata:
  name: tofuworkspaces.platform.example.org
spec:
  compositeTypeRef:
    apiVersion: platform.example.org/v1alpha1
    kind: TofuWorkspace
  mode: Pipeline
  pipeline:
    - step: workspace
      functionRef:
        name: crossplane-contrib-function-go-templating
      input:
        apiVersion: gotemplating.fn.crossplane.io/v1beta1
        kind: GoTemplate
        source: Inline
        inline:
          # It writes JSON, and every value goes through toJson, so a team's text can never become structure.
          template: |
            {{- $xr := .observed.composite.resource }}
            {{- $name := $xr.metadata.name }}

            {{- /* Fields that a Workspace takes as they are. To offer another, add it here and to the XRD. */}}
            {{- $forProvider := pick $xr.spec "source" "module" "entrypoint" "varFiles" "requireApproval" "maxApplyAttempts" }}
            {{- range $key, $value := $xr.spec.vars }}
              {{- $_ := set $forProvider "vars" (append ($forProvider.vars | default list) (dict "key" $key "value" $value)) }}
            {{- end }}

            {{- $secretName := $xr.spec.connectionSecretName | default (print $name "-connection") }}
            {{- $spec := pick $xr.spec "providerConfigRef" }}
            {{- $_ := set $spec "forProvider" $forProvider }}
            {{- $_ := set $spec "writeConnectionSecretToRef" (dict "name" $secretName) }}
            {{- $_ := set $spec "managementPolicies" (list "*") }}
            {{- if eq $xr.spec.deletionPolicy "Orphan" }}
              {{- $_ := set $spec "managementPolicies" (list "Observe" "Create" "Update" "LateInitialize") }}
            {{- end }}
            {{- $digest := toJson $spec | sha256sum | trunc 16 }}

            {{- /* No namespace has a dot, so teams cannot collide. The kubernetes backend takes 63 characters. */}}
            {{- $externalName := print $xr.metadata.namespace "." $name }}
            {{- if gt (len $externalName) 63 }}
              {{- $externalName = print (trunc 51 $externalName) (sha256sum $externalName | trunc 12) }}
            {{- end }}
            {
              "apiVersion": "opentofu.m.upbound.io/v1beta1",
              "kind": "Workspace",
              "metadata": {
                "name": {{ toJson $name }},
                "annotations": {
                  {{- range $request := list "approve" "approved-by" "acknowledge" "import" "moved-from" "moved-to" }}
                    {{- $annotation := print "opentofu.upbound.io/" $request }}
                    {{- with dig "metadata" "annotations" $annotation "" $xr }}
                  {{ toJson $annotation }}: {{ toJson . }},
                    {{- end }}
                  {{- end }}
                  "gotemplating.fn.crossplane.io/composition-resource-name": "workspace",
                  "crossplane.io/external-name": {{ $xr.spec.externalName | default $externalName | toJson }},
                  "platform.example.org/spec-digest": {{ toJson $digest }}
                }
              },
              "spec": {{ toJson $spec }}
            }

            {{- /* Only the Workspace's status is read. Its connection details hold the sensitive outputs. */}}
            {{- $workspace := getComposedResource . "workspace" | default dict }}
            {{- $status := pick (dig "status" "atProvider" dict $workspace) "outputs" "plan" "hold" "failedChecks" }}
            {{- $_ := set $status "connectionSecretName" $secretName }}
            {{- $_ := set $status "observedGeneration" (int64 $xr.metadata.generation) }}

            {{- /* A verdict on an earlier spec must not pass a health check, so it counts as Pending. */}}
            {{- $_ := set $status "upToDate" "Pending" }}
            {{- $hasSpec := eq $digest (dig "metadata" "annotations" "platform.example.org/spec-digest" "" $workspace) }}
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
    - step: ready
      functionRef:
        name: crossplane-contrib-function-auto-ready
