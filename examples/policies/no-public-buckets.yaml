# S3 buckets stay private: by their ACLs, by their policies, and by the settings that block public access.
apiVersion: opentofu.m.upbound.io/v1beta1
kind: PlanPolicy
metadata:
  name: no-public-buckets
spec:
  rules:
    - name: private-acl
      resourceTypes: [aws_s3_bucket_acl]
      # Where a canned ACL is set, AWS fills in the grants, so those are looked at only without one.
      expression: >-
        after.acl != null
          ? after.acl in ['private', 'bucket-owner-read', 'bucket-owner-full-control', 'log-delivery-write']
          : after.access_control_policy.all(policy, policy.grant.all(grant, grant.grantee.all(grantee,
              grantee.uri == null || !grantee.uri.contains('/groups/global/'))))
      message: a bucket's ACL must not let everyone in
    - name: private-inline-acl
      resourceTypes: [aws_s3_bucket]
      expression: "!(after.?acl.orValue('') in ['public-read', 'public-read-write', 'authenticated-read'])"
      message: a bucket's ACL must not let everyone in
      # It is unknown wherever the module leaves it out.
      onUnknown: Allow
    # With all four on, which is how AWS makes a bucket, no bucket policy can open it either.
    - name: public-access-blocked
      resourceTypes: [aws_s3_bucket_public_access_block, aws_s3_account_public_access_block]
      expression: >-
        after.block_public_acls && after.block_public_policy && after.ignore_public_acls && after.restrict_public_buckets
      message: all four settings that block public access must be on
