# Generated from src/api by `npm run crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: providerconfigs.opentofu.m.upbound.io
spec:
  group: opentofu.m.upbound.io
  scope: Namespaced
  names:
    kind: ProviderConfig
    listKind: ProviderConfigList
    plural: providerconfigs
    singular: providerconfig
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
          description: A ProviderConfig gives credentials, provider settings and a backend
            to Workspaces in its namespace.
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
                          name:
                            type: string
                            description: Name of the ConfigMap.
                          key:
                            type: string
                            description: Key within the ConfigMap. It is an error if the key is missing.
                        required:
                          - name
                          - key
                        description: One key of a ConfigMap in this object's namespace.
                      secretKeyRef:
                        type: object
                        properties:
                          name:
                            type: string
                            description: Name of the Secret.
                          key:
                            type: string
                            description: Key within the Secret. It is an error if the key is missing.
                        required:
                          - name
                          - key
                        description: One key of a Secret in this object's namespace.
                    required:
                      - name
                  description: Environment variables for tofu and for downloading the module. A
                    Workspace's env overrides them.
                pluginCache:
                  default: true
                  description: Share one copy of each provider plugin. When false, each Workspace
                    downloads its own.
                  type: boolean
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
