# Adds keys to Argo CD's own ConfigMap:
#   kubectl apply --server-side --field-manager=provider-opentofu -f argocd-cm.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: argocd-cm
  namespace: argocd
  labels:
    app.kubernetes.io/part-of: argocd
data:
  # Tracking by label can mistake objects that Crossplane made for the application's own, and prune them.
  application.resourceTrackingMethod: annotation
  resource.customizations.health.platform.example.org_TofuWorkspace: &health |
    local status = obj.status or {}
    local conditions = {}
    for _, condition in ipairs(status.conditions or {}) do
      if condition.type == "Ready" or condition.observedGeneration == obj.metadata.generation then
        conditions[condition.type] = condition
      end
    end

    -- A failure comes before any hold: after a failed apply, the next plan may be waiting for approval.
    local synced = conditions.Synced
    if synced and synced.status == "False" then
      return { status = synced.reason == "ReconcilePaused" and "Suspended" or "Degraded", message = synced.message }
    end

    -- A Workspace has a condition, and a composite has fields.
    local upToDate = conditions.UpToDate or { reason = "Pending" }
    if status.upToDate and status.observedGeneration == obj.metadata.generation then
      if status.message then
        return { status = "Degraded", message = status.message }
      end
      upToDate = { reason = status.upToDate }
    end
    if upToDate.reason == "NoChanges" and conditions.Ready and conditions.Ready.status == "True" then
      return { status = "Healthy" }
    end

    -- Any other reason is a hold, which lasts until someone or something lifts it.
    local health = {
      Pending = "Progressing", Planning = "Progressing", Applying = "Progressing", NoChanges = "Progressing",
      WaitingForRunner = "Progressing", NotConverging = "Degraded", RetriesExhausted = "Degraded",
      PolicyDenied = "Degraded",
    }
    return { status = health[upToDate.reason] or "Suspended", message = upToDate.message or upToDate.reason }
  resource.customizations.health.opentofu.m.upbound.io_Workspace: *health
  resource.customizations.health.opentofu.upbound.io_Workspace: *health
