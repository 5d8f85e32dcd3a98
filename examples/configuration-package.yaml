# Installs configuration/ as a package, and with it the two functions.
apiVersion: pkg.crossplane.io/v1
kind: Configuration
metadata:
  # Deleting this object deletes the XRD, and so destroys what every TofuWorkspace has made.
  name: configuration-tofu-workspace
  annotations:
    kustomize.toolkit.fluxcd.io/prune: disabled
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
spec:
  # A placeholder. Use the place where you pushed the package, pinned by digest.
  package: registry.example.com/provider-opentofu-configuration:v1.1.0
