# Generated from src/api by `npm run crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: planpolicies.opentofu.m.upbound.io
spec:
  group: opentofu.m.upbound.io
  scope: Cluster
  names:
    kind: PlanPolicy
    listKind: PlanPolicyList
    plural: planpolicies
    singular: planpolicy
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
        - name: READY
          type: string
          jsonPath: .status.conditions[?(@.type=='Ready')].status
        - name: AGE
          type: date
          jsonPath: .metadata.creationTimestamp
        - name: PROBLEM
          type: string
          jsonPath: .status.conditions[?(@.type=='Ready')].message
      schema:
        openAPIV3Schema:
          description: A PlanPolicy limits what the Workspaces of both scopes may run and
            apply.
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
                match:
                  type: object
                  properties:
                    namespaces:
                      minItems: 1
                      maxItems: 200
                      type: array
                      items:
                        type: string
                        minLength: 1
                        maxLength: 1024
                      description: Names, where * stands for any text. No cluster-scoped Workspace is
                        in one. A tenant cannot leave this match.
                    labelSelector:
                      type: object
                      properties:
                        matchLabels:
                          type: object
                          additionalProperties:
                            type: string
                          description: Labels that it must have.
                        matchExpressions:
                          maxItems: 50
                          type: array
                          items:
                            type: object
                            properties:
                              key:
                                type: string
                                description: Name of the label.
                              operator:
                                type: string
                                enum:
                                  - In
                                  - NotIn
                                  - Exists
                                  - DoesNotExist
                                description: What must be true of it.
                              values:
                                type: array
                                items:
                                  type: string
                                description: "For In and NotIn: the values."
                            required:
                              - key
                              - operator
                            x-kubernetes-validations:
                              - rule: (self.operator in ['In', 'NotIn']) == (has(self.values) &&
                                  size(self.values) > 0)
                                message: In and NotIn need values, and Exists and DoesNotExist take none
                          description: Requirements that must all hold.
                      description: The Workspace's own labels, which whoever edits it can change.
                    configs:
                      minItems: 1
                      maxItems: 200
                      type: array
                      items:
                        type: string
                        minLength: 1
                        maxLength: 1024
                      description: The config that it uses, as NAME or KIND/NAME, where * stands for
                        any text.
                  description: The Workspaces that the policy is for. Each field that is set must
                    match. All when absent.
                rules:
                  maxItems: 100
                  type: array
                  items:
                    type: object
                    properties:
                      name:
                        type: string
                        minLength: 1
                        maxLength: 63
                        description: Names the rule in messages.
                      resourceTypes:
                        minItems: 1
                        maxItems: 200
                        type: array
                        items:
                          type: string
                          minLength: 1
                          maxLength: 1024
                        description: The types that it looks at, where * stands for any text. All when
                          absent.
                      actions:
                        minItems: 1
                        type: array
                        items:
                          type: string
                          enum:
                            - create
                            - update
                            - delete
                            - import
                            - forget
                        description: The changes that it looks at. By default create and update. A
                          replacement is both, and a delete.
                      expression:
                        type: string
                        minLength: 1
                        maxLength: 10000
                        description: CEL that must be true of each such change. It sees address,
                          resourceType, actions, before, after and workspace.
                      message:
                        type: string
                        maxLength: 500
                        description: What people read if it is not.
                      effect:
                        type: string
                        enum:
                          - Deny
                          - RequireApproval
                          - Warn
                        description: What follows if it is false or fails. Deny when absent.
                      onUnknown:
                        type: string
                        enum:
                          - Deny
                          - RequireApproval
                          - Warn
                          - Allow
                        description: What follows if it depends on a value that is known only after
                          apply. By default the effect.
                    required:
                      - name
                      - expression
                  description: What each change in a plan must satisfy.
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys:
                    - name
                allowedSources:
                  maxItems: 200
                  type: array
                  items:
                    type: string
                    minLength: 1
                    maxLength: 1024
                  description: "Where modules, nested ones too, may come from: addresses in which
                    * stands for any text, Inline, ConfigMap or Flux. Any when
                    absent."
                allowedProviders:
                  maxItems: 200
                  type: array
                  items:
                    type: string
                    minLength: 1
                    maxLength: 1024
                  description: The providers that may run, such as hashicorp/aws, where * stands
                    for any text. Any when absent.
              description: What Workspaces may do.
            status:
              type: object
              properties:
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
                  description: "Ready: every expression is valid, or what is wrong with which."
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys:
                    - type
              description: What the provider makes of the policy.
          required:
            - spec
