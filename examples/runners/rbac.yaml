# Lets the provider start runner Pods. The name of its service account is the one in install/runtime-config.yaml.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: provider-opentofu-runners
  namespace: opentofu-runners
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, create, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: provider-opentofu-runners
  namespace: opentofu-runners
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: provider-opentofu-runners
subjects:
  - kind: ServiceAccount
    namespace: crossplane-system
    name: provider-opentofu
---
# Lets the provider read its own Pod, in order to give the runners its image. Leave it out if you set --runner-image.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: provider-opentofu-own-pod
  namespace: crossplane-system
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: provider-opentofu-own-pod
  namespace: crossplane-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: provider-opentofu-own-pod
subjects:
  - kind: ServiceAccount
    namespace: crossplane-system
    name: provider-opentofu
