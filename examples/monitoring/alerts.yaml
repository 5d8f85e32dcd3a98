# Each replica reports only the Workspaces that it serves, so the rules take the replicas together.
# The NAMESPACE/NAME in a summary is what `kubectl tofu status` takes.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: provider-opentofu
  namespace: crossplane-system
spec:
  groups:
    - name: provider-opentofu
      rules:
        - alert: TofuWorkspacesUnready
          expr: >-
            sum by (gvk) (crossplane_managed_resource_exists{gvk=~"opentofu.+Kind=Workspace"}
              - crossplane_managed_resource_ready) > 0
          # Longer than the provider's --timeout, so that a slow first apply stays quiet.
          for: 30m
          labels: { severity: warning }
          annotations:
            summary: "{{ $value }} Workspaces are not Ready."
        - alert: TofuWorkspacesUnsynced
          expr: >-
            sum by (gvk) (crossplane_managed_resource_exists{gvk=~"opentofu.+Kind=Workspace"}
              - crossplane_managed_resource_synced) > 0
          for: 30m
          labels: { severity: warning }
          annotations:
            summary: "{{ $value }} Workspaces are failing or paused. Their Synced condition says why."
        # A failed apply can leave resources half changed, also while its retry waits for approval or a window.
        - alert: TofuWorkspacesApplyFailed
          expr: >-
            max by (gvk, workspace_namespace, workspace, reason) (opentofu_workspace_attention{
              reason=~"ApplyFailed"})
          for: 15m
          labels: { severity: warning }
          annotations:
            summary: "Workspace {{ $labels.workspace_namespace }}/{{ $labels.workspace }} has failed to apply. Its Synced condition has the error."
        - alert: TofuWorkspacesUnrecorded
          expr: >-
            max by (gvk, workspace_namespace, workspace, reason) (opentofu_workspace_attention{
              reason=~"Unrecorded"})
          for: 5m
          labels: { severity: warning }
          annotations:
            summary: "Workspace {{ $labels.workspace_namespace }}/{{ $labels.workspace }} may have made resources that no state has."
        # Three times the provider's --poll, so that a check which fails only once stays quiet.
        - alert: TofuWorkspacesChecksFailing
          expr: >-
            max by (gvk, workspace_namespace, workspace, reason) (opentofu_workspace_attention{
              reason=~"CheckFailed"})
          for: 30m
          labels: { severity: warning }
          annotations:
            summary: "Workspace {{ $labels.workspace_namespace }}/{{ $labels.workspace }} has check blocks that fail."
        - alert: TofuWorkspacesDrifted
          expr: >-
            max by (gvk, workspace_namespace, workspace, reason) (opentofu_workspace_attention{
              reason=~"Drifted|NotConverging"})
          for: 30m
          labels: { severity: warning }
          annotations:
            summary: "Workspace {{ $labels.workspace_namespace }}/{{ $labels.workspace }} differs from its module: {{ $labels.reason }}."
        - alert: TofuWorkspacesDenied
          expr: >-
            max by (gvk, workspace_namespace, workspace, reason) (opentofu_workspace_attention{
              reason=~"PolicyDenied"})
          for: 15m
          labels: { severity: warning }
          annotations:
            summary: "Workspace {{ $labels.workspace_namespace }}/{{ $labels.workspace }} is denied by a PlanPolicy."
        - alert: TofuWorkspacesFailing
          expr: >-
            max by (gvk, workspace_namespace, workspace, reason) (opentofu_workspace_attention{
              reason=~"ReconcileError|WaitingForRunner"})
          for: 30m
          labels: { severity: warning }
          annotations:
            summary: "Workspace {{ $labels.workspace_namespace }}/{{ $labels.workspace }} cannot be planned: {{ $labels.reason }}."
        - alert: TofuWorkspacesStuck
          expr: >-
            max by (gvk, workspace_namespace, workspace, reason) (opentofu_workspace_attention{
              reason=~"StateLocked|StateMissing|StateConflict|Interrupted|RetriesExhausted"})
          for: 15m
          labels: { severity: critical }
          annotations:
            summary: "Workspace {{ $labels.workspace_namespace }}/{{ $labels.workspace }} waits for an operator: {{ $labels.reason }}."
        - alert: TofuWorkspacesStuckDeleting
          expr: >-
            max by (gvk, workspace_namespace, workspace, reason) (opentofu_workspace_attention{
              reason=~"Deleting"})
          for: 1h
          labels: { severity: warning }
          annotations:
            summary: "Workspace {{ $labels.workspace_namespace }}/{{ $labels.workspace }} is deleted, and is still there."
        - alert: TofuRunStuck
          expr: max(workqueue_longest_running_processor_seconds{name=~"managed/workspace.opentofu.+"}) > 1800
          for: 5m
          labels: { severity: warning }
          annotations:
            summary: "A reconcile has been running for {{ $value | humanizeDuration }}."
        # The other rules fall silent when nothing is scraped.
        - alert: TofuProviderDown
          expr: absent(opentofu_workspaces_deleting)
          for: 10m
          labels: { severity: critical }
          annotations:
            summary: No provider-opentofu pod is reporting on Workspaces.
