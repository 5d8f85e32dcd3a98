apiVersion: pkg.crossplane.io/v1
kind: Provider
metadata:
  # Never delete this object to replace it: every Workspace goes with it. Change spec.package instead.
  name: provider-opentofu
  annotations:
    kustomize.toolkit.fluxcd.io/prune: disabled
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
spec:
  # A placeholder. Use the place where you pushed the package, pinned by digest.
  package: registry.example.com/provider-opentofu:v1.1.0
  runtimeConfigRef:
    name: provider-opentofu
