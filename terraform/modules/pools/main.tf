# Gives the main module's pools their type and defaults, and refuses what is wrong with one. It makes nothing.

terraform {
  required_version = ">= 1.9"
}

locals {
  # Each object as it was written and as it was converted, by its path.
  objects = merge([
    for name, pool in var.pools : merge(
      { (name) = { written = var.as_written[name], typed = pool } },
      {
        for field in ["autoscaling", "package", "disk_key", "role"] :
        "${name}.${field}" => { written = var.as_written[name][field], typed = pool[field] } if pool[field] != null
      },
      {
        for i, volume in pool.data_volumes :
        "${name}.data_volumes[${i}]" => { written = flatten([var.as_written[name].data_volumes])[i], typed = volume }
      },
    )
  ]...)

  unknown_fields = flatten([
    for path, object in local.objects : [
      for field in setsubtract(keys(object.written), keys(object.typed)) :
      "pools.${path} has the unknown field ${jsonencode(field)}. Its fields are ${join(", ", keys(object.typed))}."
    ]
  ])

  # Each message, and whether it applies.
  rules = {
    for name, pool in var.pools : name => {
      "count must be a whole number, 0 or more"                                      = pool.count < 0 || pool.count != floor(pool.count)
      "give either count or autoscaling"                                             = pool.autoscaling != null && pool.count != 1
      "autoscaling.min must not be above its max"                                    = try(pool.autoscaling.min > pool.autoscaling.max, false)
      "a Spot pool needs autoscaling, or nothing would replace its instances"        = pool.spot && pool.autoscaling == null
      "cpu_credits must be standard or unlimited"                                    = !contains(["standard", "unlimited"], coalesce(pool.cpu_credits, "standard"))
      "cpu_credits is for burstable instance types, such as t3.medium"               = pool.cpu_credits != null && !can(regex("^t[0-9]", pool.instance_type))
      "a group's instances come and go, so they can have no fixed or Elastic IP"     = pool.autoscaling != null && (pool.elastic_ip || length(concat(pool.private_ips, pool.elastic_ip_ids)) > 0)
      "private_ips must have one address for each instance, and none twice"          = length(pool.private_ips) > 0 && (length(pool.private_ips) != pool.count || length(distinct(pool.private_ips)) != pool.count)
      "each of private_ips must be an IPv4 address"                                  = !alltrue([for ip in pool.private_ips : can(cidrnetmask("${ip}/32"))])
      "elastic_ip_ids must have one ID for each instance"                            = !contains([0, pool.count], length(pool.elastic_ip_ids))
      "give either elastic_ip or elastic_ip_ids"                                     = pool.elastic_ip && length(pool.elastic_ip_ids) > 0
      "disk_key.arn must be a KMS key's ARN, and not an alias"                       = !can(regex("^arn:[a-z-]+:kms:[a-z0-9-]+:[0-9]{12}:key/", pool.disk_key.arn)) && pool.disk_key != null
      "a data volume's device must be one of /dev/sdb to /dev/sdz"                   = !alltrue([for volume in pool.data_volumes : can(regex("^/dev/(sd|xvd)[b-z]$", volume.device))])
      "a scratch data volume needs autoscaling; a single instance's outlives it"     = pool.autoscaling == null && anytrue(pool.data_volumes[*].scratch)
      "two data volumes have the same device"                                        = length(distinct([for volume in pool.data_volumes : replace(volume.device, "xvd", "sd")])) != length(pool.data_volumes)
      "a data volume has throughput, which is only for the type gp3"                 = anytrue([for volume in pool.data_volumes : volume.throughput != null && volume.type != "gp3"])
      "a data volume's iops are required for io1 and io2, and optional only for gp3" = anytrue([for volume in pool.data_volumes : volume.type != "gp3" && startswith(volume.type, "io") != (volume.iops != null)])
    }
  }

  # A rule with an unknown input is judged at apply, and must not put off the others.
  broken = [for name, rules in local.rules : [for message, applies in rules : applies ? "pools.${name}: ${message}." : ""]]
}

output "pools" {
  description = "The pools, with their defaults."
  value       = var.pools

  precondition {
    condition     = length(local.unknown_fields) == 0
    error_message = join(" ", local.unknown_fields)
  }

  precondition {
    condition     = alltrue([for message in flatten(local.broken) : message == ""])
    error_message = join(" ", compact(flatten(local.broken)))
  }
}
