output "instance_profiles" {
  description = "The instance profiles' names, under control-plane and worker."
  value       = { for role, profile in aws_iam_instance_profile.node : role => profile.name }
}

output "roles" {
  description = "The IAM roles' names, under control-plane and worker."
  value       = { for role, iam in aws_iam_role.node : role => iam.name }
}

output "policies" {
  description = "The policies as JSON, under control-plane and worker."
  value       = local.policies
}
