# The KMS keys of the nodes' disks. Auto Scaling launches instances under a role of its own,
# which may use no key of the customer's until it is granted one.

locals {
  disk_keys = {
    for name, pool in local.declared : name => pool.disk_key != null ? pool.disk_key : var.disk_key
    if pool.disk_key != null || var.disk_key != null
  }

  # 1 if some group uses the account's default key, which must then be looked up. Otherwise 0.
  default_keys = var.grant_disk_keys ? min(1, length(setsubtract(keys(local.images), keys(local.disk_keys)))) : 0
}

resource "aws_kms_grant" "disks" {
  for_each = { for name, key in local.disk_keys : name => key if var.grant_disk_keys && local.declared[name].autoscaling != null }

  # KMS gives one grant to all requests that are alike, and revoking that would stop every group's launches.
  name   = replace("nodeboot-${local.name}-${each.key}", "/[^a-zA-Z0-9:_-]/", "-")
  key_id = each.value.arn

  # The role exists only once the account has had a group. A launch that comes too early is tried again.
  grantee_principal = aws_autoscaling_group.group[each.key].service_linked_role_arn
  operations        = ["CreateGrant", "Decrypt", "DescribeKey", "Encrypt", "GenerateDataKey", "GenerateDataKeyWithoutPlaintext", "ReEncryptFrom", "ReEncryptTo"]
}

# Whether to make a grant must be known at plan time, and what AWS says may not be. So for
# the account's default key, groups.tf only tells the user to name it.
data "aws_ebs_default_kms_key" "current" {
  count = local.default_keys
}

data "aws_kms_key" "default" {
  count = local.default_keys

  key_id = data.aws_ebs_default_kms_key.current[0].key_arn
}

locals {
  customers_default_key = one([for key in data.aws_kms_key.default : key.arn if key.key_manager == "CUSTOMER" && key.key_id != "alias/aws/ebs"])
}
