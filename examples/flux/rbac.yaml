# Lets the provider read Flux sources, for Workspaces with `source: Flux`.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: provider-opentofu-flux
rules:
  - apiGroups: [source.toolkit.fluxcd.io]
    resources: [gitrepositories, ocirepositories, buckets, externalartifacts]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: provider-opentofu-flux
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: provider-opentofu-flux
subjects:
  # Crossplane names the service account after the package revision, so an upgrade would lose this binding.
  # Fix the name with spec.serviceAccountTemplate.metadata.name in the provider's DeploymentRuntimeConfig.
  - kind: ServiceAccount
    namespace: crossplane-system
    name: provider-opentofu
