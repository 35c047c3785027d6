output "name" {
  description = "The cluster's name, for the tag nodeboot:cluster."
  value       = local.name
}

output "prefix" {
  description = "Where in SSM the cluster lives."
  value       = local.prefix
}

output "id" {
  description = "The cluster's ID."
  value       = aws_ssm_parameter.id.insecure_value
}

output "same_cluster" {
  description = "Whether the plan keeps the ID that this state had. It is false for a first apply, and for a new prefix."
  value       = local.known_id != null && !local.foreign_id
}

output "adopt" {
  description = "Whether the cluster was built by other means."
  value       = module.new_spec.adopt
}

output "roles" {
  description = "Each profile's role: control-plane or worker."
  value       = local.roles
}

output "control_plane_profiles" {
  description = "The profiles that control planes may have: the spec's, and those that this plan takes out of it."
  value = [
    for field, role in merge(module.new_spec.immutable, local.in_force) : trimsuffix(trimprefix(field, "profiles."), ".role")
    if startswith(field, "profiles.") && role == "control-plane"
  ]
}

output "not_ready" {
  description = "The instances whose Node is not Ready, by the cluster's last report."
  value       = try(toset(jsondecode(local.state.health).notReady), toset([]))
}

output "secret_parameters" {
  description = "The SSM parameters that control planes take secrets from."
  value       = sort(distinct(compact(concat(local.cluster_secrets, local.role_secrets["control-plane"]))))
}

output "worker_secret_parameters" {
  description = "The SSM parameters that workers take secrets from, for their files and mirrors."
  value       = sort(distinct(compact(local.role_secrets["worker"])))
}

output "endpoint" {
  description = "The host and port of kubernetes.endpoint, or null."
  value       = module.new_spec.endpoint
}

output "backup" {
  description = "What the spec's backup section means for AWS, or null if there is none. The prefix is this cluster's own."
  value = try(local.document.backup, null) == null ? null : {
    enabled   = !contains(["false", "no", "off"], try(lower(local.document.backup.enabled), "true"))
    bucket    = try(coalesce(tostring(local.document.backup.bucket)), null)
    prefix    = join("/", compact([try(trim(local.document.backup.prefix, "/"), ""), local.name]))
    region    = try(coalesce(tostring(local.document.backup.region)), null)
    kms_key   = try(coalesce(tostring(local.document.backup.kmsKey)), null)
    keep_days = try(tonumber(local.document.backup.keepDays), null)
    restore   = try(coalesce(tostring(local.document.backup.restore)), "automatic")
  }
}

output "own_issuer_bucket" {
  description = "The spec's irsa.bucket, or null."
  value       = try(coalesce(tostring(local.document.irsa.bucket)), null)
}

output "applied_issuer" {
  description = "The URL of the issuer that an earlier apply gave the nodes, or null."
  value       = try(tostring(jsondecode(local.stored.infrastructure).irsa.issuer), null)
}

output "nodes" {
  description = "Each profile's labels and taints, and whether the kubelet's data is on instance store."
  value       = module.new_spec.nodes
}

output "draining_groups" {
  description = "The Auto Scaling groups that, by an earlier apply, drain their instances when they are deleted."
  value       = try(toset(jsondecode(local.stored["terraform-groups"]).draining), toset([]))
}

output "image_prefixes" {
  description = "The values of the spec's kubernetes.imagePrefixes."
  value       = try(sort(distinct([for prefix in values(local.document.kubernetes.imagePrefixes) : trimsuffix(prefix, "/")])), [])
}
