# Three layers, because each needs the kinds that the one before it installs. healthCheckExprs needs Flux 2.5.
apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata:
  name: platform
  namespace: flux-system
spec:
  url: https://git.example.com/platform.git
  ref: { branch: main }
  interval: 1m
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: tofu-provider
  namespace: flux-system
spec:
  sourceRef: { kind: GitRepository, name: platform }
  # The files of install/.
  path: ./provider
  interval: 10m
  timeout: 10m
  # Pruning the Provider would delete every Workspace.
  prune: false
  wait: true
  healthCheckExprs:
    - apiVersion: pkg.crossplane.io/v1
      kind: Provider
      current: status.conditions.exists(c, c.type == 'Healthy' && c.status == 'True')
    - apiVersion: pkg.crossplane.io/v1
      kind: Function
      current: status.conditions.exists(c, c.type == 'Healthy' && c.status == 'True')
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: tofu-composite
  namespace: flux-system
spec:
  dependsOn: [{ name: tofu-provider }]
  sourceRef: { kind: GitRepository, name: platform }
  # definition.yaml, composition.yaml and default-config.yaml.
  path: ./composite
  interval: 10m
  timeout: 5m
  # Pruning the XRD would destroy what every TofuWorkspace has made.
  prune: false
  wait: true
  healthCheckExprs:
    - apiVersion: apiextensions.crossplane.io/v2
      kind: CompositeResourceDefinition
      current: status.conditions.exists(c, c.type == 'Established' && c.status == 'True')
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: tofu-workspaces
  namespace: flux-system
spec:
  dependsOn: [{ name: tofu-composite }]
  sourceRef: { kind: GitRepository, name: platform }
  path: ./workspaces
  interval: 10m
  retryInterval: 1m
  # Longer than the provider's --timeout.
  timeout: 25m
  # Removing a file destroys its resources. Deleting this Kustomization does not.
  prune: true
  deletionPolicy: Orphan
  wait: true
  # Ready alone would pass a failed update, since it stays True once the resources exist.
  # Flux itself waits until status.observedGeneration is current.
  healthCheckExprs:
    - apiVersion: platform.example.org/v1alpha1
      kind: TofuWorkspace
      failed: has(status.message) || (has(status.upToDate) && status.upToDate == 'PolicyDenied')
      current: >-
        has(status.upToDate) && status.upToDate == 'NoChanges'
        && status.conditions.exists(c, c.type == 'Ready' && c.status == 'True')
    - apiVersion: opentofu.m.upbound.io/v1beta1
      kind: Workspace
      # While a new spec is being planned, Synced can still hold the error of the spec before it.
      failed: >-
        status.conditions.exists(c, (c.type == 'Synced' && c.reason == 'ReconcileError' || c.reason == 'PolicyDenied')
        && has(c.observedGeneration) && c.observedGeneration == metadata.generation)
      current: >-
        status.conditions.exists(c, c.type == 'Ready' && c.status == 'True')
        && status.conditions.exists(c, c.type == 'UpToDate' && c.status == 'True'
        && c.observedGeneration == metadata.generation)
