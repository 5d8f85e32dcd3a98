/** A module with a variable of each sort, which needs no cloud. */
export const DATABASE_MODULE = `variable "size_gb" {
  type        = number
  description = "In GiB, as {{ .this }} or $\${that} says: \\"no\\". \\u0085 \`\`"
  validation {
    condition     = var.size_gb >= 10
    error_message = "A database needs 10 GiB or more."
  }
}
variable "multi_az" {
  type    = bool
  default = true
}
variable "tags" {
  type    = map(string)
  default = { by = "default" }
}
variable "backup" {
  type    = object({ keep_days = optional(number, 7), on = optional(bool) })
  default = {}
}
variable "account_id" { type = number }
variable "password" {
  type      = string
  sensitive = true
}

resource "terraform_data" "db" { triggers_replace = var.size_gb }

output "seen_inputs" {
  value = jsonencode([var.size_gb, var.multi_az, var.tags, var.backup, var.account_id])
}
output "admin_url" {
  value     = "db://admin:\${var.password}@db"
  sensitive = true
}
`;

export const DATABASE_SETTINGS = `module: ./db
group: db.example.org
kind: Database
fix:
  account_id: 12345678901234567890
forProvider:
  requireApproval: Destructive
`;
