# When spec.package changes, Crossplane unbinds the old revision's role at once, while its pod may still be applying.
# This keeps what that pod needs in order to finish: saving state and outputs, its locks, and the Workspace's status.
# Crossplane's own role has all of it already.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: provider-opentofu-draining
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, create, update, patch, delete]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, create, update, patch, delete]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  - apiGroups: [opentofu.upbound.io, opentofu.m.upbound.io]
    resources: [workspaces, workspaces/status]
    verbs: [get, update, patch]
  - apiGroups: [opentofu.m.upbound.io]
    resources: [planpolicies]
    verbs: [list]
  # Where the API server checks owner references, an object that a Workspace owns can be written only with this.
  - apiGroups: [opentofu.upbound.io, opentofu.m.upbound.io]
    resources: [workspaces/finalizers]
    verbs: [update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: provider-opentofu-draining
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: provider-opentofu-draining
subjects:
  # The name that runtime-config.yaml fixes.
  - kind: ServiceAccount
    namespace: crossplane-system
    name: provider-opentofu
