# Stores a spec and its cluster's ID in SSM, and tells the other modules what
# the spec means for AWS.

locals {
  document = yamldecode(trimprefix(var.spec, "\ufeff"))
  name     = tostring(local.document.name)
  prefix   = trimsuffix(coalesce(var.prefix, "/nodeboot/${local.name}"), "/")

  # SSM takes 4096 bytes and refuses "{{". length() counts characters, so only
  # ASCII is stored plain. A spec in JSON is packed too, or it might pass for an index.
  limit  = 4096
  plain  = length(var.spec) <= local.limit && can(regex("^[\\n -~]*$", var.spec)) && !strcontains(var.spec, "{{") && !startswith(var.spec, "{")
  packed = base64gzip(var.spec)
  parts  = length(local.packed) <= local.limit ? [] : [for start in range(0, length(local.packed), local.limit) : substr(local.packed, start, local.limit)]
  index  = jsonencode({ format = 1, parts = length(local.parts), sha256 = sha256(var.spec) })

  # Sections may be absent or empty, and try() covers both.
  named_roles = try({ for name, profile in local.document.profiles : name => try(tostring(profile.role), name) }, {})
  roles       = length(local.named_roles) > 0 ? local.named_roles : { control-plane = "control-plane", worker = "worker" }

  # The steward reads these, so control planes need them. A repository's login may be a map of its own.
  cluster_secrets = flatten([
    try([for secret in local.document.secrets : try([for value in secret.data : try(value.ssm, "")], [])], []),
    try([
      for repository in local.document.argocd.repositories :
      [for field in repository : [try(field.ssm, ""), try([for part in field : try(part.ssm, "")], [])]]
    ], []),
  ])

  # A profile's file replaces a default one at the same path, and its mirror a default one with the same URL.
  node_secrets = {
    for name in keys(local.roles) : name => flatten(values(merge(flatten([
      for node in [try(local.document.defaults, null), try(local.document.profiles[name], null)] : [
        try([for file in node.files : { (file.path) = [try(file.content.ssm, "")] }], []),
        try([
          for registry, mirrors in node.containerd.mirrors : try([
            for mirror in flatten([mirrors]) :
            { "${registry} ${try(mirror.url, mirror)}" = [for field in ["username", "password", "ca"] : try(mirror[field].ssm, "")] }
          ], [])
        ], []),
      ]
    ])...)))
  }
  role_secrets = {
    for role in ["control-plane", "worker"] : role => flatten([for name, secrets in local.node_secrets : secrets if local.roles[name] == role])
  }

  endpoint = try(regex("^(?P<host>[^:]+)(?::(?P<port>[0-9]+))?$", local.document.kubernetes.endpoint), null)
}

resource "aws_ssm_parameter" "part" {
  count = length(local.parts)

  name           = "${local.prefix}/spec-parts/${count.index}"
  type           = "String"
  tier           = "Standard"
  insecure_value = local.parts[count.index]
  tags           = var.tags
}

resource "aws_ssm_parameter" "spec" {
  name           = "${local.prefix}/spec"
  description    = "The spec of the nodeboot cluster ${local.name}"
  type           = "String"
  tier           = "Standard"
  insecure_value = local.plain ? var.spec : length(local.parts) == 0 ? local.packed : local.index
  tags           = var.tags

  depends_on = [aws_ssm_parameter.part]
}

# Nodes keep their state under the ID, so what a destroyed cluster left in SSM is never used.
resource "aws_ssm_parameter" "id" {
  name           = "${local.prefix}/id"
  description    = "The ID of the nodeboot cluster ${local.name}. Nodes launched after it changes look for another cluster."
  type           = "String"
  tier           = "Standard"
  insecure_value = substr(replace(uuid(), "-", ""), 0, 16)
  tags           = var.tags

  depends_on = [aws_ssm_parameter.spec]

  lifecycle {
    # Only the first value counts. This also leaves `agent publish --new-cluster` alone.
    ignore_changes = [insecure_value]
  }
}
