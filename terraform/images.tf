# What a group needs to know of its image. The plan that brings a new image records that, so
# one which is deregistered later doesn't fail every plan.

locals {
  images = { for name, pool in local.declared : name => coalesce(pool.ami_id, var.ami_id) if pool.autoscaling != null }
}

resource "terraform_data" "image" {
  for_each = local.images

  input            = plantimestamp()
  triggers_replace = each.value

  lifecycle {
    ignore_changes = [input]
  }
}

locals {
  image_is_new = { for name in keys(local.images) : name => terraform_data.image[name].input == plantimestamp() }
}

# aws_ami fails if it finds nothing. It can't be skipped for an image that is already recorded, since
# `terraform import` has no plantimestamp() for a count to go by. So for a recorded image, whose answer
# is not used, its filter also names one of Amazon's images, and always finds something.
data "aws_ami_ids" "amazons" {
  count = min(1, length(local.images))

  owners = ["amazon"]

  filter {
    name   = "name"
    values = ["al2023-ami-2023.*-x86_64"]
  }
}

# Images are named by ID here, so no other owner's can match.
# trivy:ignore:AWS-0344
data "aws_ami" "group" {
  for_each = local.images

  include_deprecated = true
  most_recent        = true

  filter {
    name   = "image-id"
    values = local.image_is_new[each.key] ? [each.value] : compact([each.value, try(data.aws_ami_ids.amazons[0].ids[0], "")])
  }
}

resource "terraform_data" "image_facts" {
  for_each = local.images

  triggers_replace = terraform_data.image[each.key].id
  input = !local.image_is_new[each.key] ? null : {
    # A launch template must name the root device, and distributions disagree on it.
    root_device = data.aws_ami.group[each.key].root_device_name

    # The Packer template has described its images for as long as the agent has completed launch hooks.
    agent_too_old = (
      can(regex("^nodeboot-[a-z0-9.-]+-(amd64|arm64)-\\d{8}-\\d{6}$", data.aws_ami.group[each.key].name)) &&
      !can(coalesce(data.aws_ami.group[each.key].description))
    )
  }

  lifecycle {
    ignore_changes = [input]

    postcondition {
      condition     = self.input != null
      error_message = "An earlier apply ended before it had recorded the image of the pool ${each.key}. Apply once with -replace='module.NAME.terraform_data.image[\"${each.key}\"]'."
    }
  }
}
