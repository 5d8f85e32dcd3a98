# What costs money says who pays for it.
apiVersion: opentofu.m.upbound.io/v1beta1
kind: PlanPolicy
metadata:
  name: required-tags
spec:
  rules:
    - name: owner-and-cost-center
      resourceTypes: [aws_instance, aws_db_instance, aws_rds_cluster, aws_s3_bucket, aws_sqs_queue]
      # tags_all has the provider's default_tags too. It is unknown if there are no tags at all, or if the value of one is.
      expression: >-
        ['owner', 'cost-center'].all(name,
          (after.tags != null && after.tags.exists(tag, tag == name)) ||
          (after.tags_all != null && after.tags_all.exists(tag, tag == name)))
      message: it needs the tags owner and cost-center
