# Generated from src/api by `npm run crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clusterproviderconfigs.opentofu.m.upbound.io
spec:
  group: opentofu.m.upbound.io
  scope: Cluster
  names:
    kind: ClusterProviderConfig
    listKind: ClusterProviderConfigList
    plural: clusterproviderconfigs
    singular: clusterproviderconfig
    categories:
      - crossplane
      - provider
      - opentofu
  versions:
    - name: v1beta1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - name: AGE
          type: date
          jsonPath: .metadata.creationTimestamp
        - name: SECRET-NAME
          type: string
          jsonPath: .spec.credentials[*].secretRef.name
          priority: 1
      schema:
        openAPIV3Schema:
          description: A ClusterProviderConfig gives credentials, provider settings and a
            backend to Workspaces.
          type: object
          properties:
            apiVersion:
              type: string
              description: API group and version of this object.
            kind:
              type: string
              description: Kind of this object.
            metadata:
              type: object
            spec:
              type: object
              properties:
                credentials:
                  type: array
                  items:
                    type: object
                    properties:
                      filename:
                        type: string
                        description: Name of the file, written beside the module; any directory part is
                          dropped. .tofurc becomes the CLI configuration, and
                          .git-credentials serves git.
                      source:
                        type: string
                        enum:
                          - None
                          - Secret
                          - Environment
                          - Filesystem
                        description: Where the content comes from. None gives an empty file.
                      secretRef:
                        type: object
                        properties:
                          namespace:
                            type: string
                            description: Namespace of the Secret. A namespaced ProviderConfig always reads
                              its own instead.
                          name:
                            type: string
                            description: Name of the Secret.
                          key:
                            type: string
                            description: Key within the Secret. It is an error if the key is missing.
                        required:
                          - namespace
                          - name
                          - key
                        description: "For source Secret: the key to read."
                      env:
                        type: object
                        properties:
                          name:
                            type: string
                            description: Name of the variable. One that is not set gives an empty file.
                        required:
                          - name
                        description: "For source Environment: a variable of the pod that runs tofu,
                          which is the provider's or a runner."
                      fs:
                        type: object
                        properties:
                          path:
                            type: string
                            description: Path of the file.
                        required:
                          - path
                        description: "For source Filesystem: a file in the pod that runs tofu, which is
                          the provider's or a runner."
                    required:
                      - filename
                      - source
                  description: Files to put in the directory where tofu runs.
                configuration:
                  type: string
                  description: HCL that is added to each module, usually backend and provider
                    blocks.
                backendFile:
                  type: string
                  description: Backend settings, given to tofu init as a -backend-config file.
                env:
                  type: array
                  items:
                    type: object
                    properties:
                      name:
                        type: string
                        description: Name of the environment variable.
                      value:
                        type: string
                        description: Its value. When this is empty, configMapKeyRef is used, and failing
                          that secretKeyRef.
                      configMapKeyRef:
                        type: object
                        properties:
                          namespace:
                            type: string
                            description: Namespace of the ConfigMap.
                          name:
                            type: string
                            description: Name of the ConfigMap.
                          key:
                            type: string
                            description: Key within the ConfigMap. It is an error if the key is missing.
                        required:
                          - namespace
                          - name
                          - key
                        description: One key of a ConfigMap.
                      secretKeyRef:
                        type: object
                        properties:
                          namespace:
                            type: string
                            description: Namespace of the Secret.
                          name:
                            type: string
                            description: Name of the Secret.
                          key:
                            type: string
                            description: Key within the Secret. It is an error if the key is missing.
                        required:
                          - namespace
                          - name
                          - key
                        description: One key of a Secret.
                    required:
                      - name
                  description: Environment variables for tofu and for downloading the module. A
                    Workspace's env overrides them.
                pluginCache:
                  default: true
                  description: Share one copy of each provider plugin. When false, each Workspace
                    downloads its own.
                  type: boolean
                runner:
                  type: object
                  properties:
                    serviceAccountName:
                      type: string
                      description: A ServiceAccount in the runner namespace, whose identity the
                        modules get. Without it, the Pod has no token.
                    image:
                      type: string
                      description: An image that is built on the provider's. By default that of
                        --runner-image.
                    resources:
                      type: object
                      properties:
                        requests:
                          type: object
                          additionalProperties:
                            x-kubernetes-int-or-string: true
                          description: What the scheduler sets aside for the Pod.
                        limits:
                          type: object
                          additionalProperties:
                            x-kubernetes-int-or-string: true
                          description: The most that it may use. CPU and memory decide how many Workspaces
                            it runs at once.
                      description: CPU, memory and disk of the Pod's container.
                    nodeSelector:
                      type: object
                      additionalProperties:
                        type: string
                      description: Labels that the node must have.
                    tolerations:
                      type: array
                      items:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      description: Taints that the Pod accepts, written as in a Pod.
                    labels:
                      type: object
                      additionalProperties:
                        type: string
                      description: Further labels of the Pod.
                    annotations:
                      type: object
                      additionalProperties:
                        type: string
                      description: Further annotations of the Pod.
                    volumes:
                      type: array
                      items:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      description: Further volumes, written as in a Pod. Every namespace that uses
                        this config gets them.
                    volumeMounts:
                      type: array
                      items:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      description: Where those appear, written as in a container.
                    maxPods:
                      type: integer
                      minimum: 1
                      description: How many Pods each namespace may have for this config. 2 when
                        absent.
                      format: int64
                    idleTimeout:
                      type: string
                      description: How long a Pod without work stays. 15m when absent.
                      pattern: ^(0+[hms])*(([0-9]*[1-9][0-9]*([.][0-9]+)?|0[.]0*[1-9][0-9]*)(ms|s|m|h|d|w))([0-9]+([.][0-9]+)?(ms|s|m|h|d))*$
                  description: Runs tofu in Pods of its own for each namespace, and not in the
                    provider. It needs --runner-namespace.
                allowedNamespaces:
                  type: array
                  items:
                    type: string
                    maxLength: 63
                    pattern: ^[a-z0-9*-]+$
                  description: The namespaces whose Workspaces may use this config, where * stands
                    for any text. All when absent.
              description: Settings for the Workspaces that refer to this config.
            status:
              type: object
              properties:
                users:
                  type: integer
                  description: How many Workspaces use this config. It cannot be deleted while any
                    does.
                  format: int64
                conditions:
                  type: array
                  items:
                    type: object
                    properties:
                      type:
                        type: string
                        description: The aspect that this condition reports on.
                      status:
                        type: string
                        description: True, False or Unknown.
                      reason:
                        type: string
                        description: One word for the cause, meant for alerts and scripts.
                      message:
                        type: string
                        description: The cause in plain words.
                      lastTransitionTime:
                        type: string
                        description: When this condition last changed.
                        format: date-time
                      observedGeneration:
                        type: integer
                        description: The metadata.generation that this condition speaks of.
                        format: int64
                    required:
                      - type
                      - status
                      - reason
                      - lastTransitionTime
                  description: Terminating is True while deletion waits for Workspaces.
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys:
                    - type
              description: Who depends on this config.
          required:
            - spec
