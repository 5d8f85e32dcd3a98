# Where Crossplane activates no managed resource by default, the Workspace CRDs appear only with this.
apiVersion: apiextensions.crossplane.io/v1alpha1
kind: ManagedResourceActivationPolicy
metadata:
  name: provider-opentofu
spec:
  activate:
    - workspaces.opentofu.m.upbound.io
    # The cluster-scoped kind. The composite does not need it.
    - workspaces.opentofu.upbound.io
    # Without it there are no policies.
    - planpolicies.opentofu.m.upbound.io
