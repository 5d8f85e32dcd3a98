apiVersion: pkg.crossplane.io/v1beta1
kind: DeploymentRuntimeConfig
metadata:
  name: provider-opentofu
spec:
  serviceAccountTemplate:
    metadata:
      # Otherwise the name changes with each revision, and cloud identities and role bindings lose it.
      name: provider-opentofu
  deploymentTemplate:
    spec:
      selector: {}
      strategy:
        type: Recreate
      template:
        spec:
          # At least 1.5 times --shutdown-grace plus 5 s, and at least the grace plus 15 s, so tofu can save its state.
          terminationGracePeriodSeconds: 190
          # A security context replaces Crossplane's whole, so the user is repeated here.
          securityContext:
            runAsNonRoot: true
            runAsUser: 2000
            runAsGroup: 2000
            fsGroup: 2000
            seccompProfile: { type: RuntimeDefault }
          containers:
            - name: package-runtime
              args:
                - --max-reconcile-rate=4
                - --shutdown-grace=2m
                # On an upgrade, the new revision's pod starts while the old one may still be applying.
                - --leader-election
              # tofu and its provider plugins count too. Raise the memory along with --max-reconcile-rate.
              resources:
                # When a node's disk fills, the kubelet first evicts the pods that use more than they asked for.
                requests: { cpu: 500m, memory: 1Gi, ephemeral-storage: 10Gi }
                limits: { memory: 4Gi }
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: { drop: [ALL] }
              livenessProbe:
                httpGet: { path: /healthz, port: 8081 }
                # A restart interrupts applies, so a busy pod gets two minutes.
                periodSeconds: 20
                timeoutSeconds: 10
                failureThreshold: 6
              readinessProbe:
                httpGet: { path: /readyz, port: 8081 }
                timeoutSeconds: 5
              volumeMounts:
                - { name: work, mountPath: /tofu }
          volumes:
            - name: work
              # No sizeLimit: the kubelet enforces one by eviction, in the middle of an apply.
              emptyDir: {}
