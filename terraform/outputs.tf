output "name" {
  description = "The cluster's name."
  value       = local.name
}

output "id" {
  description = "The cluster's ID, which lasts until destroy."
  value       = module.spec.id
}

output "prefix" {
  description = "Where in SSM the cluster lives."
  value       = module.spec.prefix
}

output "instances" {
  description = "The IDs of the single instances, by POOL-NUMBER."
  value       = { for name, instance in aws_instance.node : name => instance.id }
}

output "autoscaling_groups" {
  description = "The Auto Scaling groups' names, by pool."
  value       = { for name, group in aws_autoscaling_group.group : name => group.name }
}

output "balancer" {
  description = "The dns_name and zone_id of the API server's balancer, or null."
  value       = one([for balancer in aws_lb.api : { dns_name = balancer.dns_name, zone_id = balancer.zone_id }])
}

output "security_groups" {
  description = "The security groups' IDs, under node (which every node has) and control-plane."
  value       = { node = local.node_security_group, control-plane = local.control_plane_security_group }
}

output "roles" {
  description = "The IAM roles' names, under control-plane and worker."
  value       = module.iam.roles
}

output "policies" {
  description = "The roles' policies as JSON, under control-plane and worker."
  value       = module.iam.policies
}

output "operator_policy" {
  description = "An IAM policy as JSON, for whoever runs agent diff, publish, spec, fleet and rollout."
  value       = module.iam.operator_policy
}

output "kms_key" {
  description = "The ARN of the cluster's key."
  value       = module.iam.kms_key
}

output "key_policy" {
  description = "The key's policy as JSON."
  value       = module.iam.key_policy
}

output "backup_bucket" {
  description = "The name of the bucket that the module made, or null."
  value       = module.iam.backup_bucket
}

output "irsa" {
  description = "The issuer that the module made, as provider_arn, issuer and bucket, or null. modules/pod-role takes it."
  value       = module.iam.irsa
}

output "addresses" {
  description = "The private_ip and the Elastic IP, as public_ip, of each single instance, by POOL-NUMBER."
  value       = { for name, instance in aws_instance.node : name => { private_ip = instance.private_ip, public_ip = lookup(local.public_ips, name, null) } }
}

output "data_volumes" {
  description = "The IDs of the single instances' data volumes, by POOL-NUMBER/DEVICE, such as db-1/sdf."
  value       = { for name, volume in aws_ebs_volume.data : name => volume.id }
}

output "public_balancer" {
  description = "The dns_name and zone_id of the public balancer, or null."
  value       = one([for balancer in aws_lb.public : { dns_name = balancer.dns_name, zone_id = balancer.zone_id }])
}

output "pool_roles" {
  description = "The name, arn and instance_profile of each pool's own role, by pool."
  value       = module.iam.pool_roles
}
