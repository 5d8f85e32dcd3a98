# Lets a CI job in the namespace shop make previews, and nothing else, and only with a config that can only read.
apiVersion: opentofu.m.upbound.io/v1beta1
kind: ProviderConfig
metadata:
  name: read-only
  namespace: shop
spec:
  # The backend and provider blocks of the real config go in `configuration`, with credentials that may only read.
  credentials:
    - filename: aws-credentials
      source: Secret
      secretRef: { namespace: shop, name: aws-read-only, key: credentials }
  env:
    - { name: AWS_SHARED_CREDENTIALS_FILE, value: aws-credentials }
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: tofu-ci
  namespace: shop
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: tofu-ci
  namespace: shop
rules:
  - apiGroups: [opentofu.m.upbound.io]
    resources: [workspaces]
    verbs: [get, list, create, delete]
  # For the text and the JSON of a plan. Without it, a comment lists only the resources.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: tofu-ci
  namespace: shop
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: tofu-ci }
subjects:
  - { kind: ServiceAccount, namespace: shop, name: tofu-ci }
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: tofu-ci
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [opentofu.upbound.io, opentofu.m.upbound.io]
        apiVersions: [v1beta1]
        resources: [workspaces]
        operations: [CREATE, UPDATE, DELETE]
  matchConditions:
    - name: is-ci
      expression: request.userInfo.username.matches('^system:serviceaccount:[^:]+:tofu-ci$')
  validations:
    - expression: "has((object == null ? oldObject : object).spec.forProvider.previewOf)"
      message: CI may make and delete only previews
      reason: Forbidden
    - expression: object == null || object.spec.providerConfigRef.name == 'read-only'
      message: CI must use the read-only config; add --config ProviderConfig/read-only
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: tofu-ci
spec:
  policyName: tofu-ci
  validationActions: [Deny]
