# EKS. The role must trust system:serviceaccount:opentofu-runners:payments-aws.
# Keep Pods from the node's own role too, with a metadata hop limit of 1.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: payments-aws
  namespace: opentofu-runners
  annotations:
    eks.amazonaws.com/role-arn: arn:aws:iam::111122223333:role/payments
---
apiVersion: opentofu.m.upbound.io/v1beta1
kind: ClusterProviderConfig
metadata:
  name: payments-aws
spec:
  allowedNamespaces: [payments, payments-*]
  runner:
    serviceAccountName: payments-aws
  configuration: |
    provider "aws" {
      region = "eu-west-1"
    }
