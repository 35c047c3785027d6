# Makes everything that a nodeboot cluster needs in an existing VPC. docs/terraform.md is its manual.

module "pools" {
  source = "./modules/pools"

  pools      = var.pools
  as_written = var.pools
}

module "spec" {
  source = "./modules/spec"

  spec   = var.spec
  prefix = var.prefix
  tags   = var.tags

  deletion_protection = var.deletion_protection
}

module "iam" {
  source = "./modules/iam"

  cluster                  = local.name
  prefix                   = module.spec.prefix
  secret_parameters        = module.spec.secret_parameters
  worker_secret_parameters = module.spec.worker_secret_parameters
  backup                   = module.spec.backup
  ecr_repositories         = var.ecr_repositories
  image_prefixes           = module.spec.image_prefixes
  permissions_boundary     = var.permissions_boundary
  tags                     = local.tags

  delete_backups_on_destroy = var.delete_backups_on_destroy
  key_administrators        = var.key_administrators
  earlier_kms_keys          = var.earlier_kms_keys
  pod_imds_profiles         = [for name, pool in local.declared : local.profiles[name] if pool.hop_limit >= 2]
  cert_sans                 = local.cert_sans
  pool_roles                = { for name, pool in local.declared : name => merge(pool.role, { kind = local.roles[name] }) if pool.role != null }

  irsa               = var.irsa
  irsa_public_bucket = var.irsa_public_bucket
  own_issuer_bucket  = module.spec.own_issuer_bucket
}

module "user_data" {
  source   = "./modules/user-data"
  for_each = local.declared

  cluster = local.name
  profile = local.profiles[each.key]
  prefix  = module.spec.prefix
  package = each.value.package != null ? each.value.package : var.package
  extra   = each.value.user_data
}

locals {
  name     = module.spec.name
  declared = module.pools.pools

  # AWS's controllers know a cluster's resources by this tag. Only one security group of an instance may have it.
  cluster_tag = "kubernetes.io/cluster/${local.name}"
  owned       = { (local.cluster_tag) = lookup(var.tags, local.cluster_tag, "owned") }
  tags        = merge({ for key, value in var.tags : key => value if key != local.cluster_tag }, { "nodeboot:cluster" = local.name })

  profiles = { for name, pool in local.declared : name => coalesce(pool.profile, name) }
  # An unknown profile gets its message from the preconditions below.
  roles = { for name, profile in local.profiles : name => lookup(module.spec.roles, profile, "worker") }

  # Each pool, with the module's defaults filled in.
  pools = {
    for name, pool in local.declared : name => merge(pool, {
      control_plane    = local.roles[name] == "control-plane"
      ami_id           = coalesce(pool.ami_id, var.ami_id)
      subnet_ids       = coalesce(pool.subnet_ids, var.subnet_ids)
      instance_profile = pool.role == null ? module.iam.instance_profiles[local.roles[name]] : module.iam.pool_roles[name].instance_profile
      disk_key_arn     = try(local.disk_keys[name].arn, null)
      user_data        = module.user_data[name].text
      tags = merge(local.owned, var.tags, pool.tags, pool.role == null ? {} : { "nodeboot:own-role" = coalesce(pool.role.name, "generated") }, {
        "nodeboot:cluster" = local.name
        "nodeboot:profile" = local.profiles[name]
        # A new node waits for PREFIX/infrastructure, without which it wouldn't find the cluster's backups.
        "nodeboot:infrastructure" = "required"
      })
      security_group_ids = concat(
        [aws_security_group.node.id],
        local.roles[name] == "control-plane" ? [aws_security_group.control_plane.id] : [],
        pool.security_group_ids,
      )
    })
  }

  control_planes        = [for name, pool in local.declared : pool if local.roles[name] == "control-plane"]
  fewest_control_planes = sum(concat([0], [for pool in local.control_planes : try(pool.autoscaling.min, pool.count)]))
  unknown_profiles      = setsubtract(values(local.profiles), keys(module.spec.roles))
}

# Holds the checks that need both the spec and the pools.
resource "terraform_data" "checks" {
  # By these two, protection.tf sees that the plan has inputs that are not known yet.
  input            = plantimestamp()
  triggers_replace = local.null_once_known

  lifecycle {
    ignore_changes = [input]

    precondition {
      condition     = length(local.unknown_profiles) == 0
      error_message = "The spec has no profile ${join(", ", local.unknown_profiles)}. It has ${join(", ", keys(module.spec.roles))}."
    }

    precondition {
      condition     = !local.endpoint_is_address || local.control_plane_is_endpoint
      error_message = "kubernetes.endpoint must be a DNS name, such as api.${local.name}.internal: the balancer has an address in each zone. An address will do only for a lone control plane that has it in private_ips, and with the port 6443."
    }

    precondition {
      condition     = module.spec.endpoint != null || sum(concat([0], local.control_planes[*].count)) <= 1
      error_message = "Several control planes need kubernetes.endpoint in the spec, such as api.${local.name}.internal."
    }

    precondition {
      condition     = alltrue([for pool in local.control_planes : pool.autoscaling == null || (module.spec.endpoint != null && local.fewest_control_planes >= 3)])
      error_message = "Auto Scaling replaces instances, disk and all. A group of control planes needs kubernetes.endpoint in the spec, and autoscaling.min of 3 or more, less the control planes of other pools."
    }

    precondition {
      condition     = !anytrue(local.control_planes[*].spot)
      error_message = "Control planes hold etcd, and can't be Spot instances."
    }

    precondition {
      condition     = length(local.tagged_security_groups) == 0
      error_message = "The security group ${join(", ", local.tagged_security_groups)} has the tag ${local.cluster_tag}, as the module's group for nodes does. The Load Balancer Controller needs exactly one such group on an instance. Remove the tag from yours."
    }
  }
}
