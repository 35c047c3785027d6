# Nodes keep their state under the cluster's ID, so what a destroyed cluster left in
# SSM is never used. An ID that somebody deleted is put back.

data "aws_ssm_parameters_by_path" "state" {
  path            = "${local.prefix}/state"
  recursive       = true
  with_decryption = false
}

# A plan can't read SSM while the module block's depends_on has changes, and yet the count below must be
# known. Such a plan replaces this resource, since its trigger is unknown, and the first plan creates it.
# So its input equals plantimestamp() in those plans alone.
resource "terraform_data" "reads" {
  input            = plantimestamp()
  triggers_replace = jsondecode(replace(jsonencode(data.aws_ssm_parameters_by_path.stored.names), "/^.*$/", "null"))

  lifecycle {
    ignore_changes = [input]
  }
}

locals {
  # EC2 lists no instances while any zone is disrupted. So without protection, it is asked only to find
  # a deleted ID. A data source that referred to the resource itself would not be read until the apply.
  listings = var.deletion_protection ? 1 : can(local.stored.id) ? 0 : terraform_data.reads.input == plantimestamp() ? 0 : 1
}

data "aws_instances" "cluster" {
  count = local.listings

  instance_state_names = ["pending", "running", "stopping", "stopped"]

  filter {
    name   = "tag:nodeboot:cluster"
    values = distinct(compact([local.name, module.stored_spec.name, try(local.record.immutable.name, "")]))
  }
}

locals {
  record    = try(jsondecode(local.stored.terraform), null)
  instances = flatten(data.aws_instances.cluster[*].ids)

  # Each control plane writes state/ID/members/INSTANCE.
  members = flatten([
    for name in data.aws_ssm_parameters_by_path.state.names : regexall("/state/(?P<id>[^/]+)/members/(?P<instance>[^/]+)$", name)
  ])
  ids_in_use = distinct([for member in local.members : member.id if contains(local.instances, member.instance)])

  # The record misses an `agent publish --new-cluster` since the last apply. Its
  # control planes are then all terminated, and others run under another ID.
  recorded_id   = try(local.record.id, "")
  id_superseded = length(local.ids_in_use) > 0 && contains(setsubtract(local.members[*].id, local.ids_in_use), local.recorded_id)

  known_id = try(coalesce(
    trimspace(lookup(local.stored, "id", "")),
    local.id_superseded ? "" : local.recorded_id,
    length(local.ids_in_use) == 1 ? local.ids_in_use[0] : "",
  ), null)

  # If EC2 wasn't asked, any control plane that left a record may still run.
  id_is_lost = local.known_id == null && can(local.stored.spec) && (
    local.listings == 0 ? length(local.members) > 0 : var.deletion_protection && length(local.instances) > 0
  )

  # What nodes have written under state/ID, by name.
  state_prefix = "${local.prefix}/state/${coalesce(local.known_id, "-")}/"
  state = {
    for name, value in zipmap(data.aws_ssm_parameters_by_path.state.names, nonsensitive(data.aws_ssm_parameters_by_path.state.values)) :
    trimprefix(name, local.state_prefix) => value if startswith(name, local.state_prefix)
  }

  # The plan creates the parameter although it exists, so it is another cluster's.
  foreign_id = can(local.stored.id) && try(aws_ssm_parameter.id.tags["nodeboot:created"], "") == plantimestamp()
}

resource "aws_ssm_parameter" "id" {
  name           = "${local.prefix}/id"
  description    = "The ID of the nodeboot cluster ${local.name}. Nodes launched after it changes look for another cluster."
  type           = "String"
  tier           = "Standard"
  insecure_value = local.known_id != null ? local.known_id : substr(replace(uuid(), "-", ""), 0, 16)
  tags           = merge(var.tags, { "nodeboot:created" = plantimestamp() })

  depends_on = [aws_ssm_parameter.spec]

  lifecycle {
    # Only the first value counts. This also leaves `agent publish --new-cluster` alone.
    ignore_changes = [insecure_value, tags["nodeboot:created"], tags_all["nodeboot:created"]]
  }
}

locals {
  # With over a hundred profiles, their roles may not fit in a parameter.
  recorded_fields = {
    for field, value in module.new_spec.immutable : field => value
    if !startswith(field, "profiles.") || length(jsonencode(module.new_spec.immutable)) < local.limit - 128
  }
}

# What the next plan needs to know of this apply. Terraform's state can't serve,
# since it forgets a parameter that was deleted, and hides earlier values.
resource "aws_ssm_parameter" "record" {
  name           = "${local.prefix}/terraform"
  description    = "What Terraform last applied to the nodeboot cluster ${local.name}"
  type           = "String"
  tier           = "Standard"
  insecure_value = jsonencode({ format = 1, id = trimspace(aws_ssm_parameter.id.insecure_value), immutable = local.recorded_fields })
  tags           = var.tags
}
