# Makes a role and an instance profile for control planes, and another for workers.

data "aws_partition" "current" {}
data "aws_region" "current" {}
data "aws_caller_identity" "current" {}

resource "aws_iam_role" "node" {
  for_each = toset(["control-plane", "worker"])

  # Roles are global, so a fixed name would clash with the same cluster in another region.
  name_prefix          = "${substr(var.cluster, 0, 23)}-${each.key}-"
  description          = "A ${each.key} node of the nodeboot cluster ${var.cluster}"
  permissions_boundary = var.permissions_boundary
  tags                 = var.tags

  assume_role_policy = jsonencode({
    Version = "2012-10-17"
    Statement = [{
      Effect    = "Allow"
      Action    = "sts:AssumeRole"
      Principal = { Service = "ec2.amazonaws.com" }
    }]
  })
}

resource "aws_iam_role_policy" "node" {
  for_each = aws_iam_role.node

  name   = "nodeboot"
  role   = each.value.name
  policy = local.policies[each.key]
}

resource "aws_iam_instance_profile" "node" {
  for_each = aws_iam_role.node

  name = each.value.name
  role = each.value.name
  tags = var.tags

  depends_on = [aws_iam_role_policy.node]
}
