# A kubernetes backend with in_cluster_config signs in as the Pod that runs tofu, so a runner needs an account with
# rights where the states are. The backend lists Secrets, so that account can read every Secret in that namespace:
# give each team a namespace for its states alone. docs/guides/several-teams.md shows how.
apiVersion: v1
kind: Namespace
metadata:
  name: payments-state
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: payments
  namespace: opentofu-runners
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: tofu-backend
  namespace: payments-state
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, create, update, delete]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: tofu-backend
  namespace: payments-state
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: tofu-backend
subjects:
  - kind: ServiceAccount
    namespace: opentofu-runners
    name: payments
---
apiVersion: opentofu.m.upbound.io/v1beta1
kind: ClusterProviderConfig
metadata:
  name: payments
spec:
  allowedNamespaces: [payments]
  runner:
    serviceAccountName: payments
  configuration: |
    terraform {
      backend "kubernetes" {
        secret_suffix     = "state"
        namespace         = "payments-state"
        in_cluster_config = true
      }
    }
