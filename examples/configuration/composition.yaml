# Generated from package/tofu-workspace.ts by `npm run crds`. A copy is yours to change.
apiVersion: apiextensions.crossplane.io/v1
kind: Composition
metadata:
  name: tofuworkspaces.platform.example.org
  annotations:
    kustomize.toolkit.fluxcd.io/substitute: disabled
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
          template: |
            {{- $api := mustFromJson `{
              "digest": "platform.example.org/spec-digest",
              "prefix": "",
              "requests": ["approve","approved-by","acknowledge","import","moved-from","moved-to"],
              "allowAnyExternalName": true
            }` }}
            {{- $xr := .observed.composite.resource }}
            {{- $name := print $api.prefix $xr.metadata.name }}

            {{- /* Fields that a Workspace takes as they are. To offer another, add it here and to the XRD. */}}
            {{- $forProvider := pick $xr.spec "source" "module" "entrypoint" "varFiles" "varsFrom" "requireApproval" "driftPolicy" "maxApplyAttempts" }}
            {{- range $key, $value := $xr.spec.vars }}
              {{- $_ := set $forProvider "vars" (append ($forProvider.vars | default list) (dict "key" $key "value" $value)) }}
            {{- end }}
            {{- $spec := pick $xr.spec "providerConfigRef" }}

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
    - step: ready
      functionRef:
        name: crossplane-contrib-function-auto-ready
