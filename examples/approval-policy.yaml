# Whoever may annotate a Workspace may approve its plans. With this policy it also takes the verb "approve", which the
# role below grants: kubectl create rolebinding approvers --clusterrole=tofu-approver --group=leads -n team-a
# It also makes the annotation approved-by true, and the provider then records that name as verified.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tofu-approver
rules:
  - apiGroups: [opentofu.upbound.io, opentofu.m.upbound.io]
    resources: [workspaces]
    verbs: [approve]
  - apiGroups: [platform.example.org]
    resources: [tofuworkspaces]
    verbs: [approve]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: tofu-approval
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [opentofu.upbound.io, opentofu.m.upbound.io]
        apiVersions: [v1beta1]
        resources: [workspaces]
        operations: [CREATE, UPDATE]
      # Crossplane copies annotations from the composite, with rights of its own. List each generated API here too.
      - apiGroups: [platform.example.org]
        apiVersions: ["*"]
        resources: [tofuworkspaces]
        operations: [CREATE, UPDATE]
  variables:
    - name: oldAnnotations
      expression: "oldObject == null ? {} : oldObject.metadata.?annotations.orValue({})"
    # A move counts, since it could take a state to a Workspace that needs no approval and destroy it there.
    - name: grantsSomething
      expression: >-
        ['approve', 'approved-by', 'acknowledge', 'forget', 'unlock', 'import', 'moved-from', 'moved-to']
        .map(request, 'opentofu.upbound.io/' + request).exists(name,
          object.metadata.?annotations[?name].hasValue() &&
          object.metadata.?annotations[?name] != variables.oldAnnotations[?name])
    # Or anyone could turn approval off instead.
    - name: changesTheRule
      expression: >-
        oldObject != null &&
        oldObject.spec.?forProvider.orValue(oldObject.spec).?requireApproval.orValue('Never') != 'Never' &&
        object.spec.?forProvider.orValue(object.spec).?requireApproval !=
        oldObject.spec.?forProvider.orValue(oldObject.spec).?requireApproval
    # Or a composite could go back to a revision of its Composition that asks for no approval.
    - name: picksARevision
      expression: >-
        ['compositionRevisionRef', 'compositionRevisionSelector', 'compositionUpdatePolicy'].exists(field,
          object.spec.?crossplane[?field].hasValue() && (oldObject == null
            ? field != 'compositionUpdatePolicy'
            : object.spec.?crossplane[?field] != oldObject.spec.?crossplane[?field]))
    - name: approvedBy
      expression: object.metadata.?annotations[?'opentofu.upbound.io/approved-by']
    # No plan of a new object can be approved yet, so one that comes back from a backup may have any name.
    - name: approves
      expression: >-
        oldObject != null && ['approve', 'approved-by'].map(request, 'opentofu.upbound.io/' + request).exists(name,
          object.metadata.?annotations[?name].hasValue() &&
          object.metadata.?annotations[?name] != variables.oldAnnotations[?name])
  validations:
    # The provider tries a false name in a dry run, and looks for the annotation in the refusal. So this comes first.
    # Crossplane passes on a name that was checked on the composite.
    - expression: >-
        !variables.approves || !variables.approvedBy.hasValue() ||
        request.userInfo.username in [variables.approvedBy.value(), 'system:serviceaccount:crossplane-system:crossplane']
      messageExpression: >-
        'with an approval, opentofu.upbound.io/approved-by must be removed, or be your own name: ' +
        request.userInfo.username
      message: opentofu.upbound.io/approved-by must be your own name
      reason: Forbidden
    - expression: >-
        !(variables.grantsSomething || variables.changesTheRule || variables.picksARevision) ||
        authorizer.requestResource.check('approve').allowed()
      message: only those who may approve this Workspace can do that
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: tofu-approval
spec:
  policyName: tofu-approval
  validationActions: [Deny]
