# The teams run only modules from our own git host, nested ones too, and only these providers.
apiVersion: opentofu.m.upbound.io/v1beta1
kind: PlanPolicy
metadata:
  name: own-git-host
spec:
  match:
    namespaces: [team-*]
  allowedSources: [git.example.com/*]
  allowedProviders: [hashicorp/aws, hashicorp/random]
