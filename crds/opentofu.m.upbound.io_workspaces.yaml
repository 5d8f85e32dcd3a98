# Generated from src/api by `npm run crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: workspaces.opentofu.m.upbound.io
spec:
  group: opentofu.m.upbound.io
  scope: Namespaced
  names:
    kind: Workspace
    listKind: WorkspaceList
    plural: workspaces
    singular: workspace
    categories:
      - crossplane
      - managed
      - opentofu
  versions:
    - name: v1beta1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - name: SYNCED
          type: string
          jsonPath: .status.conditions[?(@.type=='Synced')].status
        - name: READY
          type: string
          jsonPath: .status.conditions[?(@.type=='Ready')].status
        - name: UP-TO-DATE
          type: string
          jsonPath: .status.conditions[?(@.type=='UpToDate')].reason
        - name: PLAN
          type: string
          jsonPath: .status.atProvider.plan.summary
        - name: AGE
          type: date
          jsonPath: .metadata.creationTimestamp
      schema:
        openAPIV3Schema:
          description: A Workspace keeps an OpenTofu module applied. Its
            crossplane.io/external-name annotation, by default its name, selects
            the tofu workspace.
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
                forProvider:
                  type: object
                  properties:
                    source:
                      type: string
                      enum:
                        - Remote
                        - Inline
                        - Flux
                        - ConfigMap
                      description: Where the module comes from.
                    module:
                      type: string
                      description: "The root module. Inline: its text. Remote: its address. Flux: a
                        source such as GitRepository::namespace/name. ConfigMap:
                        the name of a ConfigMap whose keys are its files."
                    remotePullPolicy:
                      default: Always
                      type: string
                      enum:
                        - Always
                        - IfNotPresent
                      description: For Remote and Flux. Always looks for a new revision on each poll;
                        IfNotPresent only when the address changes or the pod
                        has no copy.
                    tofuVersion:
                      type: string
                      description: "Picks among the installed tofu binaries: a version such as
                        \"1.10\" or a constraint such as \">= 1.9, < 1.11\".
                        When absent, the default is used unless the module's
                        required_version refuses it."
                    inlineFormat:
                      type: string
                      enum:
                        - HCL
                        - JSON
                      description: Syntax of an inline module. HCL when absent.
                    entrypoint:
                      default: ""
                      type: string
                      description: Directory within the module in which tofu runs. It may not lead
                        outside.
                    vars:
                      type: array
                      items:
                        type: object
                        properties:
                          key:
                            type: string
                            description: Name of the variable.
                          value:
                            type: string
                            description: Its value, which tofu parses by the variable's declared type.
                        required:
                          - key
                          - value
                      description: Variables, passed as -var and so not for secrets. Both varFiles and
                        varmap override them.
                    varFiles:
                      type: array
                      items:
                        type: object
                        properties:
                          source:
                            type: string
                            enum:
                              - ConfigMapKey
                              - SecretKey
                              - Inline
                            description: Which of the two references holds the file, or Inline for content.
                          content:
                            type: string
                            description: The text of the file, which is not for secrets. Unlike varmap, it
                              keeps every digit and every empty map on its way
                              through Crossplane.
                          format:
                            default: HCL
                            description: Syntax of the file.
                            type: string
                            enum:
                              - HCL
                              - JSON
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
                          - source
                      description: Variable files. A later file overrides an earlier one; all override
                        vars.
                    varmap:
                      type: object
                      description: Variables of any type, as one object. They override vars and
                        varFiles.
                      x-kubernetes-preserve-unknown-fields: true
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
                      description: Environment variables for tofu, on top of those of the config and
                        the provider.
                    initArgs:
                      type: array
                      items:
                        type: string
                      description: More arguments for tofu init. With -upgrade, init runs before every
                        plan.
                    planArgs:
                      type: array
                      items:
                        type: string
                      description: More arguments for the plan that checks for changes. They do not
                        shape what is applied.
                    applyArgs:
                      type: array
                      items:
                        type: string
                      description: More arguments for applying. Planning options among them, such as
                        -target or -var, shape the plan that is applied.
                    destroyArgs:
                      type: array
                      items:
                        type: string
                      description: More arguments for the destroy that follows deletion.
                    timeout:
                      type: string
                      description: Replaces the provider's --timeout for this Workspace, such as 90m.
                        Time in the queue does not count.
                      pattern: ^(0+[hms])*(([0-9]*[1-9][0-9]*([.][0-9]+)?|0[.]0*[1-9][0-9]*)(ms|s|m|h|d|w))([0-9]+([.][0-9]+)?(ms|s|m|h|d))*$
                    onInterruptedApply:
                      type: string
                      enum:
                        - Resume
                        - Hold
                      description: "After an apply was cut short: go on (Resume, the default), or wait
                        for the opentofu.upbound.io/acknowledge annotation
                        (Hold)."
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
                            description: A Secret, each key of which is a variable. tofu parses the values
                              by the declared types.
                          configMapRef:
                            type: object
                            properties:
                              name:
                                type: string
                                description: Name of the ConfigMap.
                            required:
                              - name
                            description: A ConfigMap, each key of which is a variable. tofu parses the
                              values by the declared types.
                          workspaceRef:
                            type: object
                            properties:
                              name:
                                type: string
                                description: Name of the Workspace.
                              namespace:
                                type: string
                                description: Namespace of the Workspace, if it is not this one, or "" for a
                                  cluster-scoped Workspace. Its shareOutputsWith
                                  must list this namespace.
                            required:
                              - name
                            description: A Workspace, each output of which is a variable. It implies
                              dependsOn.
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
                          - rule: "[has(self.secretRef), has(self.configMapRef),
                              has(self.workspaceRef)].exists_one(set, set)"
                            message: set exactly one of secretRef, configMapRef and workspaceRef
                      description: Variables from other objects. A later entry overrides an earlier
                        one, and vars override all.
                    dependsOn:
                      type: array
                      items:
                        type: object
                        properties:
                          name:
                            type: string
                            description: Name of the Workspace.
                          namespace:
                            type: string
                            description: Namespace of the Workspace, if it is not this one, or "" for a
                              cluster-scoped Workspace. Its shareOutputsWith
                              must list this namespace.
                        required:
                          - name
                      description: Workspaces that are applied before this one and destroyed after it.
                    shareOutputsWith:
                      type: array
                      items:
                        type: string
                      description: Other namespaces, with * as a wildcard, whose Workspaces may name
                        this one in varsFrom and dependsOn. They get only the
                        outputs that are not sensitive, and never hold up its
                        destroy.
                    requireApproval:
                      type: string
                      enum:
                        - Never
                        - Destructive
                        - Always
                      description: "Which plans wait for the annotation opentofu.upbound.io/approve:
                        none (the default), those that delete or replace, or
                        all. The destroy on deletion counts as destructive."
                    driftPolicy:
                      type: string
                      enum:
                        - Correct
                        - Report
                      description: Whether an outside change is reverted (Correct, the default), or
                        only reported until someone approves.
                    applyMode:
                      type: string
                      enum:
                        - SavedPlan
                        - Direct
                      description: "SavedPlan, the default, applies the very plan that was shown. With
                        Direct, tofu plans again inside the apply, for modules
                        whose data sources must be read by the same process.
                        Direct cannot go with requireApproval or driftPolicy:
                        Report."
                    maxApplyAttempts:
                      type: integer
                      minimum: 1
                      description: After so many failed applies or destroys of the same inputs, wait
                        as RetriesExhausted for a change or a request to
                        reconcile. No limit when absent.
                      format: int64
                    applyWindows:
                      type: array
                      items:
                        type: object
                        properties:
                          schedule:
                            type: string
                            description: When the window opens, as a cron expression such as "0 22 * *
                              MON-FRI".
                          duration:
                            type: string
                            description: How long it stays open, such as 2h.
                            pattern: ^(0+[hms])*(([0-9]*[1-9][0-9]*([.][0-9]+)?|0[.]0*[1-9][0-9]*)(ms|s|m|h|d|w))([0-9]+([.][0-9]+)?(ms|s|m|h|d))*$
                          timeZone:
                            type: string
                            description: An IANA time zone such as Europe/Berlin. UTC when absent.
                        required:
                          - schedule
                          - duration
                      description: If any are given, an apply or destroy starts only while one is
                        open.
                    previewOf:
                      type: object
                      properties:
                        name:
                          type: string
                          description: Name of the Workspace, in the same namespace or scope. It need not
                            exist.
                      required:
                        - name
                      description: "Makes this object a preview: its spec is planned against a copy of
                        the state of that Workspace, and nothing else is done.
                        It needs managementPolicies: [Observe], and cannot be
                        changed."
                    enableTofuCLILogging:
                      type: boolean
                      description: Copy tofu's output into the provider's log while it runs, with
                        secrets masked.
                  required:
                    - source
                    - module
                  description: The module, its inputs and how tofu runs it.
                  x-kubernetes-validations:
                    - rule: "has(self.previewOf) ? has(oldSelf.previewOf) && self.previewOf ==
                        oldSelf.previewOf : !has(oldSelf.previewOf)"
                      message: previewOf cannot be added, changed or removed
                providerConfigRef:
                  default:
                    kind: ClusterProviderConfig
                    name: default
                  description: The config that gives credentials and a backend.
                  type: object
                  properties:
                    kind:
                      type: string
                      description: ProviderConfig (in the Workspace's namespace) or
                        ClusterProviderConfig.
                    name:
                      type: string
                      description: Name of the config.
                  required:
                    - kind
                    - name
                writeConnectionSecretToRef:
                  type: object
                  properties:
                    name:
                      type: string
                      description: Name of the Secret.
                  required:
                    - name
                  description: "A Secret that receives every output, sensitive or not: strings as
                    they are, other types as JSON."
                managementPolicies:
                  default:
                    - "*"
                  description: 'What the provider may do: plan (Observe), apply to an empty state
                    (Create), apply to an existing one (Update), destroy
                    (Delete). "*" allows all; an empty list pauses.'
                  type: array
                  items:
                    type: string
                    enum:
                      - Observe
                      - Create
                      - Update
                      - Delete
                      - LateInitialize
                      - "*"
              required:
                - forProvider
              description: What should exist.
              x-kubernetes-validations:
                - rule: "!has(self.forProvider.previewOf) || self.managementPolicies ==
                    ['Observe']"
                  message: "previewOf needs managementPolicies: [Observe]"
            status:
              type: object
              properties:
                atProvider:
                  type: object
                  properties:
                    checksum:
                      type: string
                      description: Not used. It is accepted so that objects written by other providers
                        stay valid.
                    unrecorded:
                      type: array
                      items:
                        type: object
                        properties:
                          address:
                            type: string
                            description: Address of the resource.
                        required:
                          - address
                      description: What an interrupted apply may have made without recording it in the
                        state. The IDs are in the Workspace's record.
                        Acknowledging clears the list.
                    plan:
                      type: object
                      properties:
                        id:
                          type: string
                          description: A hash of these changes, their values and the state that they apply
                            to. Absent if the backend cannot save plans.
                        summary:
                          type: string
                          description: The counts in short, such as +2 ~1 -0.
                        add:
                          type: integer
                          description: Resources to create. A replacement counts here and in destroy.
                          format: int64
                        change:
                          type: integer
                          description: Resources to update in place.
                          format: int64
                        destroy:
                          type: integer
                          description: Resources to delete.
                          format: int64
                        import:
                          type: integer
                          description: Resources to import.
                          format: int64
                        move:
                          type: integer
                          description: Resources that get another address.
                          format: int64
                        forget:
                          type: integer
                          description: Resources to drop from the state and leave in existence.
                          format: int64
                        resources:
                          type: array
                          items:
                            type: object
                            properties:
                              address:
                                type: string
                                description: Address of the resource or output.
                              action:
                                type: string
                                description: What would be done to it.
                            required:
                              - address
                              - action
                          description: The changes, deletions first.
                        omitted:
                          type: integer
                          description: How many changes did not fit in resources.
                          format: int64
                        violations:
                          type: array
                          items:
                            type: object
                            properties:
                              policy:
                                type: string
                                description: Name of the PlanPolicy.
                              rule:
                                type: string
                                description: Name of its rule, or allowedSources or allowedProviders.
                              effect:
                                type: string
                                description: Deny, RequireApproval or Warn.
                              address:
                                type: string
                                description: The resource, source or provider that it is about. Absent if it is
                                  the whole plan.
                              message:
                                type: string
                                description: What is wrong.
                            required:
                              - policy
                              - rule
                              - effect
                              - message
                          description: What policies say against it, the strictest first, up to 20.
                      required:
                        - summary
                        - add
                        - change
                        - destroy
                        - import
                        - resources
                        - omitted
                      description: The plan that is not yet applied. Absent when there is none.
                    progress:
                      type: object
                      properties:
                        phase:
                          type: string
                          description: Applying or Destroying.
                        done:
                          type: integer
                          description: Steps that have ended.
                          format: int64
                        total:
                          type: integer
                          description: Steps in the plan.
                          format: int64
                        current:
                          type: string
                          description: What is being worked on.
                      required:
                        - phase
                        - done
                        - total
                      description: Present during a long apply or destroy. It is written at most every
                        10 seconds.
                    lastApply:
                      type: object
                      properties:
                        planId:
                          type: string
                          description: ID of its plan.
                        generation:
                          type: integer
                          description: The metadata.generation that was applied.
                          format: int64
                        revision:
                          type: string
                          description: The revision of the module.
                        result:
                          type: string
                          description: Succeeded, Failed or Interrupted.
                        startedAt:
                          type: string
                          description: When it began.
                          format: date-time
                        finishedAt:
                          type: string
                          description: When it ended, or was found to have ended.
                          format: date-time
                        message:
                          type: string
                          description: The error, if it did not succeed.
                        approvedBy:
                          type: string
                          description: Who approved its plan, or "unknown". Absent if nobody had to.
                        approvedByVerified:
                          type: boolean
                          description: Whether an admission policy keeps people from giving another name
                            than their own.
                        add:
                          type: integer
                          description: Resources to create. A replacement counts here and in destroy.
                          format: int64
                        change:
                          type: integer
                          description: Resources to update in place.
                          format: int64
                        destroy:
                          type: integer
                          description: Resources to delete.
                          format: int64
                        import:
                          type: integer
                          description: Resources to import.
                          format: int64
                        move:
                          type: integer
                          description: Resources that get another address.
                          format: int64
                        forget:
                          type: integer
                          description: Resources to drop from the state and leave in existence.
                          format: int64
                      required:
                        - result
                        - startedAt
                        - add
                        - change
                        - destroy
                      description: The last apply or destroy, with the counts of its plan.
                    hold:
                      type: object
                      properties:
                        reason:
                          type: string
                          description: The reason of the UpToDate condition that this belongs to.
                        token:
                          type: string
                          description: The value for the annotation opentofu.upbound.io/acknowledge.
                        planId:
                          type: string
                          description: The value for the annotation opentofu.upbound.io/approve.
                        lock:
                          type: object
                          properties:
                            id:
                              type: string
                              description: The value for the annotation opentofu.upbound.io/unlock. Absent if
                                tofu cannot release the lock.
                            who:
                              type: string
                              description: The user and host that took it. Absent if the backend does not say.
                            operation:
                              type: string
                              description: What it was taken for.
                            createdAt:
                              type: string
                              description: When it was taken.
                              format: date-time
                          description: The backend's lock that is in the way.
                        workspaces:
                          type: array
                          items:
                            type: string
                          description: The Workspaces that are waited for, as namespace/name, or the bare
                            name of a cluster-scoped one.
                        until:
                          type: string
                          description: When the wait ends by itself.
                          format: date-time
                        reverts:
                          type: array
                          items:
                            type: string
                          description: Resources on which the plan undoes an outside change.
                        violations:
                          type: array
                          items:
                            type: object
                            properties:
                              policy:
                                type: string
                                description: Name of the PlanPolicy.
                              rule:
                                type: string
                                description: Name of its rule, or allowedSources or allowedProviders.
                              effect:
                                type: string
                                description: Deny, RequireApproval or Warn.
                              address:
                                type: string
                                description: The resource, source or provider that it is about. Absent if it is
                                  the whole plan.
                              message:
                                type: string
                                description: What is wrong.
                            required:
                              - policy
                              - rule
                              - effect
                              - message
                          description: What policies deny, up to 20.
                        requests:
                          type: array
                          items:
                            type: object
                            properties:
                              annotation:
                                type: string
                                description: The annotation that made the request.
                              state:
                                type: string
                                description: Refused or Waiting.
                              message:
                                type: string
                                description: Why.
                            required:
                              - annotation
                              - state
                              - message
                          description: Requests that have not been acted on.
                      required:
                        - reason
                      description: What the UpToDate condition waits for or asks of a person, as
                        fields for programs.
                    failedChecks:
                      type: array
                      items:
                        type: object
                        properties:
                          address:
                            type: string
                            description: Address of the check block.
                          message:
                            type: string
                            description: Its error message.
                        required:
                          - address
                          - message
                      description: The check blocks that failed in the last plan. They stop nothing.
                    failedAttempts:
                      type: integer
                      description: How often the same apply or destroy has failed in a row. Absent
                        once one succeeds or a plan is clean.
                      format: int64
                    preview:
                      type: object
                      properties:
                        isNew:
                          type: boolean
                          description: Whether there was no state to plan against.
                        notes:
                          type: array
                          items:
                            type: string
                          description: Why a real run may plan something else.
                      required:
                        - isNew
                        - notes
                      description: How the last plan of a preview was made.
                    movedFrom:
                      type: string
                      description: The Workspace whose state this one has taken over.
                    runner:
                      type: string
                      description: The runner Pod that it last ran in. Absent if tofu runs in the
                        provider.
                    revision:
                      type: string
                      description: The commit or digest of the module in use.
                    remoteSource:
                      type: string
                      description: Where the module in use was downloaded from, with credentials
                        masked.
                    tofuVersion:
                      type: string
                      description: The version of tofu in use.
                    outputs:
                      type: object
                      additionalProperties:
                        x-kubernetes-preserve-unknown-fields: true
                      description: The outputs that the module does not mark sensitive, as JSON
                        values.
                  description: What tofu last reported.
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
                  description: "Synced: the last reconcile had no error. Ready: the resources have
                    been made. UpToDate: they match the spec, or why not."
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys:
                    - type
                lastHandledReconcileAt:
                  type: string
                  description: The last crossplane.io/reconcile-requested-at token that was acted
                    on.
                observedGeneration:
                  type: integer
                  description: The metadata.generation that the provider last worked on.
                  format: int64
              description: What the provider found and did.
          required:
            - spec
