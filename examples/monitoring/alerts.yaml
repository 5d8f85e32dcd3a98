# Metrics count Workspaces and never name one. `kubectl get managed -A` shows which.
# Each replica counts only the Workspaces that it serves, so the rules add the replicas up.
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
          expr: sum by (gvk) (opentofu_workspaces_apply_failed) > 0
          for: 15m
          labels: { severity: warning }
          annotations:
            summary: "The last apply or destroy of {{ $value }} Workspaces failed. Their Synced condition has the error."
        - alert: TofuWorkspacesUnrecorded
          expr: sum by (gvk) (opentofu_workspaces_unrecorded) > 0
          for: 5m
          labels: { severity: warning }
          annotations:
            summary: "{{ $value }} Workspaces may have made resources that no state has. See status.atProvider.unrecorded."
        - alert: TofuWorkspacesChecksFailing
          expr: sum by (gvk) (opentofu_workspaces_failed_checks) > 0
          # Three times the provider's --poll, so that a check which fails only once stays quiet.
          for: 30m
          labels: { severity: warning }
          annotations:
            summary: "{{ $value }} Workspaces have check blocks that fail. See status.atProvider.failedChecks."
        - alert: TofuWorkspacesDrifted
          expr: sum by (gvk, reason) (opentofu_workspaces{reason=~"Drifted|NotConverging"}) > 0
          for: 30m
          labels: { severity: warning }
          annotations:
            summary: "{{ $value }} Workspaces differ from their modules: {{ $labels.reason }}."
        - alert: TofuWorkspacesStuck
          expr: >-
            sum by (gvk, reason) (opentofu_workspaces{
              reason=~"StateLocked|StateMissing|StateConflict|Interrupted|RetriesExhausted"}) > 0
          for: 15m
          labels: { severity: critical }
          annotations:
            summary: "{{ $value }} Workspaces wait for an operator: {{ $labels.reason }}."
        - alert: TofuWorkspacesStuckDeleting
          expr: sum by (gvk) (opentofu_workspaces_deleting) > 0
          for: 1h
          labels: { severity: warning }
          annotations:
            summary: "{{ $value }} deleted Workspaces are still there."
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
