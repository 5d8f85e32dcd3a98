# Where all runner Pods live. Only administrators may have rights here: a Pod has its team's credentials and state.
# Apply this with rbac.yaml, and give the provider --runner-namespace=opentofu-runners.
apiVersion: v1
kind: Namespace
metadata:
  name: opentofu-runners
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
# For a config without spec.runner.resources. With this much memory a Pod runs two Workspaces at once.
apiVersion: v1
kind: LimitRange
metadata:
  name: runners
  namespace: opentofu-runners
spec:
  limits:
    - type: Container
      defaultRequest: { cpu: 100m, memory: 256Mi, ephemeral-storage: 2Gi }
      default: { memory: 2Gi }
---
# A drain waits for the Pods that are applying or have an unsaved state, and evicts the others.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: applying
  namespace: opentofu-runners
spec:
  # More than there can be. Pods without an owner cannot use maxUnavailable.
  minAvailable: 10000
  selector:
    matchLabels:
      opentofu.upbound.io/applying: "true"
---
# Only the provider reaches a runner. Its port also takes a key, so this is a second line of defence.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: only-the-provider
  namespace: opentofu-runners
spec:
  podSelector: {}
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: crossplane-system
          podSelector:
            matchLabels:
              pkg.crossplane.io/provider: provider-opentofu
      ports:
        - port: 8443
