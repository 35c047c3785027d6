locals {
  groups = { for name, pool in local.declared : name => local.pools[name] if pool.autoscaling != null }

  group_tags = { for name, pool in local.groups : name => merge({ Name = "${local.name}-${name}" }, pool.tags, { "nodeboot:pool" = name }) }

  # Whether a cluster that has lost every control plane comes back with no command typed.
  restores_itself = try(module.spec.backup.enabled && module.spec.backup.restore != "manual", true)
}

resource "aws_launch_template" "group" {
  for_each = local.groups

  name_prefix            = "${local.name}-${each.key}-"
  image_id               = each.value.ami_id
  instance_type          = each.value.instance_type
  vpc_security_group_ids = each.value.public_ip == null ? each.value.security_group_ids : null
  user_data              = base64encode(each.value.user_data)

  # The group would terminate a stopped instance. This doesn't hinder its own terminations.
  disable_api_stop = each.value.control_plane && local.restores_itself ? true : null

  iam_instance_profile {
    name = each.value.instance_profile
  }

  metadata_options {
    http_endpoint               = "enabled"
    http_tokens                 = "required"
    http_put_response_hop_limit = each.value.hop_limit
  }

  block_device_mappings {
    device_name = terraform_data.image_facts[each.key].input.root_device

    ebs {
      volume_size           = each.value.disk_gib
      volume_type           = "gp3"
      iops                  = each.value.disk_iops
      throughput            = each.value.disk_throughput
      encrypted             = true
      kms_key_id            = each.value.disk_key_arn
      delete_on_termination = true
    }
  }

  # A data volume is never attached to a later instance. Unless it is scratch, it is still kept when its
  # instance is terminated, since a new image replaces every instance with no further confirmation.
  dynamic "block_device_mappings" {
    for_each = each.value.data_volumes
    iterator = volume

    content {
      device_name = volume.value.device

      ebs {
        volume_size           = volume.value.size_gib
        volume_type           = volume.value.type
        iops                  = volume.value.iops
        throughput            = volume.value.throughput
        snapshot_id           = volume.value.snapshot_id
        encrypted             = true
        kms_key_id            = each.value.disk_key_arn
        delete_on_termination = volume.value.scratch
      }
    }
  }

  # By these tags, people find the volumes that have stayed.
  dynamic "tag_specifications" {
    for_each = alltrue(each.value.data_volumes[*].scratch) ? [] : ["volume"]

    content {
      resource_type = tag_specifications.value
      tags          = { Name = "${local.name}-${each.key}", "nodeboot:cluster" = local.name, "nodeboot:pool" = each.key }
    }
  }

  dynamic "network_interfaces" {
    for_each = each.value.public_ip[*]

    content {
      associate_public_ip_address = network_interfaces.value
      security_groups             = each.value.security_group_ids
      delete_on_termination       = true
    }
  }

  dynamic "credit_specification" {
    for_each = each.value.cpu_credits[*]

    content {
      cpu_credits = credit_specification.value
    }
  }

  dynamic "instance_market_options" {
    for_each = each.value.spot ? ["spot"] : []

    content {
      market_type = instance_market_options.value
    }
  }
}

# There is no desired capacity, which is left to an autoscaler.
resource "aws_autoscaling_group" "group" {
  for_each = local.groups

  name                = "${local.name}-${each.key}"
  min_size            = each.value.autoscaling.min
  max_size            = each.value.autoscaling.max
  vpc_zone_identifier = each.value.subnet_ids
  target_group_arns = concat(
    each.value.control_plane ? concat(aws_lb_target_group.api[*].arn, aws_lb_target_group.public[*].arn) : [],
    values(each.value.target_groups),
  )

  suspended_processes = concat(
    # Evening out the zones is no reason to terminate an etcd member, or a node that the autoscaler has kept.
    each.value.control_plane || (each.value.cluster_autoscaler && each.value.autoscaling.min < each.value.autoscaling.max) ? ["AZRebalance"] : [],
    # The health check terminates stopped instances, disk and all, which is safe only if their successors restore.
    each.value.control_plane && !local.restores_itself ? ["HealthCheck", "ReplaceUnhealthy"] : [],
  )

  # The launch hook holds an instance until it is ready, which may need things that this apply has yet
  # to make. A wait that timed out would also taint the group, and have the next apply replace it.
  wait_for_capacity_timeout = "0"

  launch_template {
    id      = aws_launch_template.group[each.key].id
    version = aws_launch_template.group[each.key].latest_version
  }

  # hooks.tf explains these.
  initial_lifecycle_hook {
    name                 = "nodeboot-launch"
    lifecycle_transition = local.launching
    heartbeat_timeout    = local.hook_timeout
    default_result       = "ABANDON"

    # Terraform can't ignore a single tag of a group, so this stands in for nodeboot:created of protection.tf.
    notification_metadata = plantimestamp()
  }

  dynamic "initial_lifecycle_hook" {
    for_each = each.value.control_plane ? ["nodeboot"] : ["nodeboot", local.removal_hook]

    content {
      name                 = initial_lifecycle_hook.value
      lifecycle_transition = local.terminating
      heartbeat_timeout    = local.hook_timeout
      default_result       = "CONTINUE"
    }
  }

  # refresh.tf says when.
  dynamic "instance_refresh" {
    for_each = local.refreshes[each.key] ? ["Rolling"] : []

    content {
      strategy = instance_refresh.value

      # New instances come first, a tenth at a time and at least one. The warm-up lets balancers find them healthy.
      preferences {
        min_healthy_percentage = 100
        max_healthy_percentage = 110
        instance_warmup        = 60
        skip_matching          = true
      }
    }
  }

  dynamic "tag" {
    for_each = merge(lookup(local.autoscaler_tags, each.key, {}), local.group_tags[each.key])

    content {
      key   = tag.key
      value = tag.value
      # By nodeboot:pool, protection.tf tells the module's groups from the user's own.
      propagate_at_launch = tag.key != "nodeboot:pool" && contains(keys(local.group_tags[each.key]), tag.key)
    }
  }

  # Deleting a group waits for its drains, which take up to an hour by default.
  timeouts {
    delete = "90m"
  }

  lifecycle {
    # A change would replace the group.
    ignore_changes = [initial_lifecycle_hook]

    precondition {
      condition     = length(local.group_tags[each.key]) <= 46
      error_message = "The pool ${each.key} has too many tags. EC2 takes 50 on an instance, with the module's own and the node's status."
    }

    precondition {
      condition     = lookup(local.template_fits, each.key, true) || each.value.autoscaling.min > 0
      error_message = "Cluster Autoscaler couldn't grow the pool ${each.key} from zero, since its profile's labels and taints don't fit in tags. A group takes 50 tags in all, and the key of a label or taint may have 82 characters. Use fewer or shorter ones, or give the pool an autoscaling.min of 1, or cluster_autoscaler = false."
    }

    # A group with no initial hook predates this check, and has already shown that it can launch.
    postcondition {
      condition     = local.customers_default_key == null || contains(keys(local.disk_keys), each.key) || length(self.initial_lifecycle_hook) == 0
      error_message = "This account encrypts disks with a key of its own, and Auto Scaling can launch nothing until it may use that. Set disk_key = { arn = \"${coalesce(local.customers_default_key, "-")}\" }, and the module grants it. If the key's policy already allows it, set grant_disk_keys = false."
    }
  }

  # instances.tf gives the reasons.
  depends_on = [
    terraform_data.protection,
    aws_route53_record.api,
    aws_lb_listener.api,
    aws_vpc_security_group_ingress_rule.nodes_to_balancer,
    aws_vpc_security_group_egress_rule.balancer_to_api,
    aws_vpc_security_group_ingress_rule.balancer_to_api,
    aws_vpc_security_group_egress_rule.anywhere,
    aws_vpc_security_group_ingress_rule.cluster,
  ]
}
