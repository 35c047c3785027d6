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

output "roles" {
  description = "Each profile's role: control-plane or worker."
  value       = local.roles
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
  value       = local.endpoint == null ? null : { host = local.endpoint.host, port = tonumber(coalesce(local.endpoint.port, "6443")) }
}

output "backup" {
  description = "The bucket of backups and the key prefix that is this cluster's own, or null."
  value = try(local.document.backup.bucket, null) == null ? null : {
    bucket = tostring(local.document.backup.bucket)
    prefix = join("/", compact([try(trim(local.document.backup.prefix, "/"), ""), local.name]))
  }
}
