# AKS. The identity needs a federated credential for system:serviceaccount:opentofu-runners:payments-azure.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: payments-azure
  namespace: opentofu-runners
  annotations:
    azure.workload.identity/client-id: 00000000-0000-0000-0000-000000000000
---
apiVersion: opentofu.m.upbound.io/v1beta1
kind: ClusterProviderConfig
metadata:
  name: payments-azure
spec:
  allowedNamespaces: [payments, payments-*]
  runner:
    serviceAccountName: payments-azure
    labels:
      azure.workload.identity/use: "true"
  configuration: |
    provider "azurerm" {
      features {}
      subscription_id           = "00000000-0000-0000-0000-000000000000"
      use_aks_workload_identity = true
      use_cli                   = false
    }
