# The Workspace of composite/database.yaml when an approved apply has failed and the next plan waits for approval, for
# `crossplane render --observed-resources`.
apiVersion: opentofu.m.upbound.io/v1beta1
kind: Workspace
metadata:
  name: database
  namespace: default
  generation: 1
  annotations:
    crossplane.io/composition-resource-name: workspace
    platform.example.org/spec-digest: 3485ab175bf304e0
spec:
  forProvider: { source: Inline, module: "" }
status:
  atProvider:
    outputs: { host: payments.db.example.org, size_gb: 20 }
    plan: { id: 5f0c2a9be1d4736a, add: 1, change: 0, destroy: 0, move: 1, forget: 1 }
    hold: { reason: AwaitingApproval, planId: 5f0c2a9be1d4736a }
    failedChecks:
      - { address: check.reachable, message: The database does not answer. }
  conditions:
    - type: Synced
      status: "False"
      reason: ReconcileError
      message: 'update failed: quota "disks" exceeded'
      observedGeneration: 1
      lastTransitionTime: "2026-01-01T00:00:00Z"
    - type: Ready
      status: "True"
      reason: Available
      observedGeneration: 1
      lastTransitionTime: "2026-01-01T00:00:00Z"
    - type: UpToDate
      status: "False"
      reason: AwaitingApproval
      observedGeneration: 1
      lastTransitionTime: "2026-01-01T00:00:00Z"
