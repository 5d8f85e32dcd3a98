# Deleting or replacing a database waits for a person, whatever the Workspace's own requireApproval says.
apiVersion: opentofu.m.upbound.io/v1beta1
kind: PlanPolicy
metadata:
  name: database-deletion
spec:
  rules:
    - name: ask-first
      resourceTypes:
        - aws_db_instance
        - aws_rds_cluster
        - aws_dynamodb_table
        - google_sql_database_instance
        - azurerm_*sql_flexible_server
        - postgresql_database
      actions: [delete]
      expression: "false"
      effect: RequireApproval
      message: this deletes a database
