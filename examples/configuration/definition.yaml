# Generated from package/tofu-workspace.ts by `npm run crds`. A copy is yours to change.
apiVersion: apiextensions.crossplane.io/v2
kind: CompositeResourceDefinition
metadata:
  name: tofuworkspaces.platform.example.org
  annotations:
    kustomize.toolkit.fluxcd.io/prune: disabled
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/substitute: disabled
spec:
  scope: Namespaced
  group: platform.example.org
  names:
    kind: TofuWorkspace
    plural: tofuworkspaces
  defaultCompositionRef:
    name: tofuworkspaces.platform.example.org
  versions:
    - name: v1alpha1
      served: true
      referenceable: true
      additionalPrinterColumns:
        - name: UP-TO-DATE
          type: string
          jsonPath: .status.upToDate
      schema:
        openAPIV3Schema:
          type: object
          description: Keeps one OpenTofu module applied.
          properties:
            spec:
              type: object
              required:
                - module
              properties:
                source:
                  type: string
                  description: Where the module comes from.
                  enum:
                    - Inline
                    - Remote
                    - Flux
                    - ConfigMap
                  default: Inline
                module:
                  type: string
                  description: The module's text, its address, its Flux source or the name of its ConfigMap.
                  minLength: 1
                entrypoint:
                  type: string
                  description: Directory within the module in which tofu runs.
                varFiles:
                  type: array
                  description: Variable files from this namespace. A later one overrides an earlier one, and vars.
                  items:
                    type: object
                    required:
                      - source
                    properties:
                      source:
                        type: string
                        enum:
                          - SecretKey
                          - ConfigMapKey
                      format:
                        type: string
                        enum:
                          - HCL
                          - JSON
                      secretKeyRef:
                        type: object
                        required:
                          - name
                          - key
                        properties:
                          name:
                            type: string
                          key:
                            type: string
                      configMapKeyRef:
                        type: object
                        required:
                          - name
                          - key
                        properties:
                          name:
                            type: string
                          key:
                            type: string
                varsFrom:
                  maxItems: 100
                  type: array
                  items:
                    type: object
                    properties:
                      secretRef:
                        type: object
                        properties:
                          name:
                            type: string
                            description: Name of the Secret.
                        required:
                          - name
                        description: A Secret, each key of which is a variable. tofu parses the values by the declared types.
                      configMapRef:
                        type: object
                        properties:
                          name:
                            type: string
                            description: Name of the ConfigMap.
                        required:
                          - name
                        description: A ConfigMap, each key of which is a variable. tofu parses the values by the declared types.
                      workspaceRef:
                        type: object
                        properties:
                          name:
                            type: string
                            description: Name of the Workspace.
                          namespace:
                            type: string
                            description: Namespace of the Workspace, if it is not this one, or "" for a cluster-scoped Workspace. Its shareOutputsWith must list this namespace.
                        required:
                          - name
                        description: A Workspace, each output of which is a variable. It implies dependsOn.
                      keys:
                        type: array
                        items:
                          type: object
                          properties:
                            key:
                              type: string
                              description: The key or output. It must exist.
                            as:
                              type: string
                              description: Name of the variable, if it differs.
                          required:
                            - key
                        description: Takes only these. Without it, all are taken.
                    x-kubernetes-validations:
                      - rule: "[has(self.secretRef), has(self.configMapRef), has(self.workspaceRef)].exists_one(set, set)"
                        message: set exactly one of secretRef, configMapRef and workspaceRef
                  description: Variables from other objects. A later entry overrides an earlier one, and vars override all.
                requireApproval:
                  type: string
                  description: Which plans wait until the annotation opentofu.upbound.io/approve holds status.plan.id.
                  enum:
                    - Never
                    - Destructive
                    - Always
                driftPolicy:
                  type: string
                  enum:
                    - Correct
                    - Report
                  description: Whether an outside change is reverted (Correct, the default), or only reported until someone approves.
                maxApplyAttempts:
                  type: integer
                  description: After this many failed applies of the same inputs, the Workspace waits as RetriesExhausted. It retries without end when absent.
                  minimum: 1
                vars:
                  type: object
                  description: Variables, which are not secret. Each is text that tofu parses by the variable's declared type, so numbers keep every digit.
                  additionalProperties:
                    type: string
                providerConfigRef:
                  type: object
                  description: The config that gives credentials and a backend.
                  default:
                    kind: ClusterProviderConfig
                    name: default
                  required:
                    - kind
                    - name
                  properties:
                    kind:
                      type: string
                      enum:
                        - ClusterProviderConfig
                        - ProviderConfig
                    name:
                      type: string
                connectionSecretName:
                  type: string
                  description: The Secret that receives every output, sensitive or not. The Workspace's name with -connection when absent.
                externalName:
                  type: string
                  description: The tofu workspace, for taking over existing state. The namespace, a dot and the Workspace's name when absent.
                  minLength: 1
                  maxLength: 253
                  x-kubernetes-validations:
                    - rule: self == oldSelf
                      message: externalName selects the state, so it cannot be changed
                deletionPolicy:
                  type: string
                  description: Whether deleting this object destroys its resources or leaves them.
                  enum:
                    - Delete
                    - Orphan
                  default: Delete
              x-kubernetes-validations:
                - rule: has(self.externalName) == has(oldSelf.externalName)
                  message: externalName selects the state, so it cannot be added or removed
            status:
              type: object
              properties:
                outputs:
                  description: The outputs that the module does not mark sensitive.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                plan:
                  type: object
                  description: The Workspace's plan that is not yet applied, with its id and changes.
                  x-kubernetes-preserve-unknown-fields: true
                hold:
                  type: object
                  description: What the Workspace waits for, such as the token to acknowledge or the lock that is held.
                  x-kubernetes-preserve-unknown-fields: true
                failedChecks:
                  type: array
                  description: The module's check blocks that fail.
                  items:
                    type: object
                    properties:
                      address:
                        type: string
                      message:
                        type: string
                upToDate:
                  type: string
                  description: The reason of the Workspace's UpToDate condition, or Pending until it has seen this spec.
                message:
                  type: string
                  description: The Workspace's error. That of a failed apply stays until an apply succeeds or the plan is clean, whatever upToDate says.
                workspaceName:
                  type: string
                  description: The Workspace in this namespace that does the work, for kubectl tofu.
                externalName:
                  type: string
                  description: The tofu workspace, which selects the state.
                connectionSecretName:
                  type: string
                  description: The Secret in this namespace that holds every output.
                observedGeneration:
                  type: integer
                  format: int64
                  description: The metadata.generation that upToDate and message speak of.
