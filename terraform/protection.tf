# deletion_protection, for the edits that no running cluster survives. quorum.tf has
# those that it survives one control plane at a time, and modules/spec the spec's.
#
# Terraform doesn't show a module its earlier inputs. So the checks compare the plan
# with what AWS has now, which also holds after an apply that failed halfway.
#
# Nor does it say whether a plan creates or replaces a resource. So the tag
# nodeboot:created is set to the time of the plan, and changes to it are ignored:
# only a resource that this plan creates has this plan's time.

# No edit replaces the security groups, so they lead to this state's instances
# whatever the name is now. A data source that referred to a resource directly,
# and not through a local, would not be read until the apply.
data "aws_security_group" "applied" {
  id = local.node_security_group
}

data "aws_autoscaling_groups" "applied" {
  count = var.deletion_protection ? 1 : 0

  filter {
    name   = "tag:nodeboot:cluster"
    values = [local.applied_name]
  }

  filter {
    name   = "tag-key"
    values = ["nodeboot:pool"]
  }
}

locals {
  applied_name = lookup(data.aws_security_group.applied.tags, "nodeboot:cluster", local.name)

  in_cluster = { "tag:nodeboot:cluster" = [local.applied_name] }

  # EC2's filters, by what they find. An instance without the profile tag is not the module's.
  queries = {
    in_security_groups = { "instance.group-id" = [local.node_security_group, local.control_plane_security_group], "tag:nodeboot:profile" = ["*"] }
    in_groups          = merge(local.in_cluster, { "tag:aws:autoscaling:groupName" = ["${local.applied_name}-*"] })

    # A filter must have a value, and no group has the name "-".
    in_undrained_groups = merge(local.in_cluster, {
      "tag:aws:autoscaling:groupName" = concat(["-"], tolist(setsubtract(flatten(data.aws_autoscaling_groups.applied[*].names), module.spec.draining_groups)))
    })

    # The security group still tells the role if the plan takes the profile out of the spec.
    control_plane_by_group   = { "instance.group-id" = [local.control_plane_security_group] }
    control_plane_by_profile = merge(local.in_cluster, { "tag:nodeboot:profile" = [for name, role in module.spec.roles : name if role == "control-plane"] })

    with_profile  = merge(local.in_cluster, { "tag:nodeboot:profile" = keys(module.spec.roles) })
    with_own_role = merge(local.in_cluster, { "tag:nodeboot:own-role" = ["*"] })
    running       = merge(local.in_cluster, { "instance-state-name" = ["running"] })
    reporting     = merge(local.in_cluster, { "tag:nodeboot:status" = ["*"] })

    # The state is the tag's fourth field. The text after it may have any word.
    reporting_ready = merge(local.in_cluster, {
      "tag:nodeboot:status" = [for profile in module.spec.control_plane_profiles : "1 ${local.applied_name} ${profile} ready *"]
    })
  }
  group_queries = {
    for name, pool in local.declared : "in group ${name}" => { "tag:aws:autoscaling:groupName" = ["${local.name}-${name}"] }
    if pool.autoscaling != null
  }
  subnet_queries = {
    for name, pool in local.declared : "in the subnets of ${name}" => merge(local.in_cluster, { "subnet-id" = coalesce(pool.subnet_ids, var.subnet_ids) })
    if pool.autoscaling != null && local.roles[name] == "control-plane"
  }
  type_queries = {
    for name, pool in local.declared : "of the type of ${name}" => merge(local.in_cluster, { "instance-type" = [pool.instance_type] })
    if pool.autoscaling == null && local.roles[name] == "control-plane"
  }
  role_queries = {
    for name, pool in local.declared : "with the role of ${name}" => merge(local.in_cluster, { "tag:nodeboot:own-role" = [coalesce(pool.role.name, "generated")] })
    if pool.autoscaling != null && pool.role != null
  }
  all_queries = merge(local.queries, local.group_queries, local.role_queries, local.subnet_queries, local.type_queries)
}

# EC2 fails these calls while any zone is disrupted, so a plan without protection makes none.
data "aws_instances" "existing" {
  for_each = { for query, filters in local.all_queries : query => filters if var.deletion_protection }

  instance_state_names = lookup(each.value, "instance-state-name", ["pending", "running", "stopping", "stopped"])

  dynamic "filter" {
    for_each = { for name, values in each.value : name => values if name != "instance-state-name" }

    content {
      name   = filter.key
      values = filter.value
    }
  }
}

locals {
  # The IDs of the instances that are not terminated, by query.
  existing = { for query in keys(local.all_queries) : query => toset(var.deletion_protection ? data.aws_instances.existing[query].ids : []) }
  # A group's name also finds instances whose security groups differ. An adopted cluster may have groups of its own.
  existing_nodes          = setunion(local.existing.in_security_groups, module.spec.adopt ? toset([]) : local.existing.in_groups)
  existing_control_planes = setintersection(local.existing_nodes, setunion(local.existing.control_plane_by_group, local.existing.control_plane_by_profile))

  first_apply = contains(
    [try(aws_security_group.node.tags["nodeboot:created"], ""), try(aws_security_group.control_plane.tags["nodeboot:created"], "")],
    plantimestamp(),
  )
  protected = var.deletion_protection && !local.first_apply && length(local.existing_nodes) > 0
  refusal   = "(deletion_protection refuses this plan.)"
}

data "aws_lbs" "existing" {
  count = local.balanced && var.deletion_protection ? 1 : 0

  tags = { "nodeboot:cluster" = local.name, Name = "${local.name}-api" }
}

locals {
  # Terraform puts off a check whose inputs are unknown until the apply, which is too late.
  # This is null once they are known. Until then, it makes the plan replace terraform_data.checks.
  null_once_known = jsondecode(replace(jsonencode([
    module.spec.same_cluster,
    [for pool in local.control_planes : pool.autoscaling == null ? [pool.instance_type] : coalesce(pool.subnet_ids, var.subnet_ids)],
  ]), "/^.*$/", "null"))
}

locals {
  # Leaving CloudFront for S3 makes nothing new, and still changes the URL.
  keeps_issuer = module.spec.applied_issuer == null ? true : (
    var.irsa && !module.iam.issuer_is_new && var.irsa_public_bucket != endswith(module.spec.applied_issuer, ".cloudfront.net")
  )
}

# Instances and groups depend on this resource, so -target doesn't skip it.
resource "terraform_data" "protection" {
  lifecycle {
    precondition {
      condition     = !var.deletion_protection || local.first_apply || terraform_data.checks.input != plantimestamp()
      error_message = "This plan can't be judged, since it depends on changes that are not applied yet: to something in the module block's depends_on, or to the control planes' subnets. Apply those first, with -target. ${local.refusal}"
    }

    precondition {
      condition     = !local.protected || local.applied_name == local.name
      error_message = "A running cluster can't change its name from ${local.applied_name} to ${local.name}: its nodes would lose their spec, and new ones would start an empty cluster. Put the name back. To get the new one, make another cluster in a module block of its own, and move the workloads there. ${local.refusal}"
    }

    precondition {
      condition     = !local.protected || local.applied_name != local.name || module.spec.same_cluster
      error_message = "The cluster has instances, and its ID is not in ${module.spec.prefix}/id. If you changed prefix, put it back: nodes stay with the prefix that they were launched with. To get the new one, make another cluster under another name, and move the workloads there. If the parameters were deleted, read the ID with `agent status` on a node, and put it back: aws ssm put-parameter --type String --name ${module.spec.prefix}/id --value ID. ${local.refusal}"
    }

    precondition {
      condition     = !local.protected || length(local.dropped_zones) == 0
      error_message = "private_zone = false would delete the zone ${join(", ", local.dropped_zones)}, through which every node finds the API server. First point the endpoint's name at the output balancer in your own DNS, such as in a zone for its parent domain. Then remove the tag nodeboot:cluster from that zone, and apply. ${local.refusal}"
    }

    precondition {
      condition     = !local.protected || local.keeps_issuer
      error_message = "This plan would delete or replace the issuer ${coalesce(module.spec.applied_issuer, "-")}, and every pod would lose its AWS role. Put irsa and irsa_public_bucket back. Once no pod needs a role, or if the issuer is already lost, apply once with deletion_protection = false. ${local.refusal}"
    }
  }
}
