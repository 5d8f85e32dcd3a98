apiVersion: platform.example.org/v1alpha1
kind: TofuWorkspace
metadata:
  name: database
  namespace: default
status:
  conditions:
    - lastTransitionTime: 2024-01-01T00:00:00Z
      reason: Available
      status: "True"
      type: Ready
  connectionSecretName: database-connection
  externalName: default.database
  failedChecks:
    - address: check.reachable
      message: The database does not answer.
  hold:
    planId: 5f0c2a9be1d4736a
    reason: AwaitingApproval
  message: 'update failed: quota "disks" exceeded'
  observedGeneration: 0
  outputs:
    host: payments.db.example.org
    size_gb: 20
  plan:
    add: 1
    change: 0
    destroy: 0
    forget: 1
    id: 5f0c2a9be1d4736a
    move: 1
  upToDate: AwaitingApproval
  workspaceName: database
---
apiVersion: opentofu.m.upbound.io/v1beta1
kind: Workspace
metadata:
  annotations:
    crossplane.io/composition-resource-name: workspace
    crossplane.io/external-name: default.database
    platform.example.org/spec-digest: 3485ab175bf304e0
  labels:
    crossplane.io/composite: database
  name: database
  namespace: default
  ownerReferences:
    - apiVersion: platform.example.org/v1alpha1
      blockOwnerDeletion: true
      controller: true
      kind: TofuWorkspace
      name: database
      uid: ""
spec:
  forProvider:
    module: |
      variable "team" { type = string }
      variable "size_gb" { type = number }

      resource "random_password" "admin" {
        length = 24
      }

      output "host" { value = "${var.team}.db.example.org" }
      output "size_gb" { value = var.size_gb }
      output "password" {
        value     = random_password.admin.result
        sensitive = true
      }
    source: Inline
    vars:
      - key: size_gb
        value: "20"
      - key: team
        value: payments
  managementPolicies:
    - "*"
  providerConfigRef:
    kind: ClusterProviderConfig
    name: default
  writeConnectionSecretToRef:
    name: database-connection
