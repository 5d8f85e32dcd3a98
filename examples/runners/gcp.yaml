# GKE. example-project.svc.id.goog[opentofu-runners/payments-gcp] needs roles/iam.workloadIdentityUser on the account.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: payments-gcp
  namespace: opentofu-runners
  annotations:
    iam.gke.io/gcp-service-account: payments@example-project.iam.gserviceaccount.com
---
apiVersion: opentofu.m.upbound.io/v1beta1
kind: ClusterProviderConfig
metadata:
  name: payments-gcp
spec:
  allowedNamespaces: [payments, payments-*]
  runner:
    serviceAccountName: payments-gcp
    nodeSelector:
      iam.gke.io/gke-metadata-server-enabled: "true"
  configuration: |
    provider "google" {
      project = "example-project"
    }
