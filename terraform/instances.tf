locals {
  instances = merge([
    for name, pool in var.pools : { for i in range(pool.count) : "${name}-${i + 1}" => { pool = name, index = i } }
    if pool.autoscaling == null
  ]...)
}

resource "aws_instance" "node" {
  for_each = { for name, instance in local.instances : name => merge(local.pools[instance.pool], instance) }

  ami                    = each.value.ami_id
  instance_type          = each.value.instance_type
  subnet_id              = element(each.value.subnet_ids, each.value.index)
  vpc_security_group_ids = each.value.security_group_ids
  iam_instance_profile   = each.value.instance_profile
  user_data              = each.value.user_data
  tags                   = merge({ Name = "${local.name}-${each.key}" }, each.value.tags)

  # Tags stay out of IMDS, which would forbid keys such as kubernetes.io/cluster/NAME.
  metadata_options {
    http_endpoint               = "enabled"
    http_tokens                 = "required"
    http_put_response_hop_limit = each.value.hop_limit
  }

  root_block_device {
    volume_size = each.value.disk_gib
    volume_type = "gp3"
    encrypted   = true
  }

  lifecycle {
    # The first three would replace or stop an instance, and every control plane at
    # once; they reach an instance by -replace. The node itself writes the tag.
    ignore_changes = [ami, user_data, subnet_id, tags["nodeboot:status"], tags_all["nodeboot:status"]]
  }

  # A node that asked for the endpoint's name too early would be told for 15 minutes that there is none.
  depends_on = [aws_route53_record.api]
}
