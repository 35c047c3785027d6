# No rule opens SSH. Rules are resources of their own, so you can add yours to these groups.
# A rule between groups ignores changes to its description, which emulators of EC2 forget.

resource "aws_security_group" "node" {
  name_prefix = "${local.name}-node-"
  description = "Every node of a nodeboot cluster"
  vpc_id      = var.vpc_id
  tags        = merge(local.tags, local.owned, local.zone_tag, { Name = "${local.name}-node", "nodeboot:created" = plantimestamp() })

  lifecycle {
    # A group that instances use can't be replaced, and protection.tf finds them by its ID. That file explains the tag.
    ignore_changes = [name_prefix, vpc_id, tags["nodeboot:created"], tags_all["nodeboot:created"]]

    postcondition {
      condition     = self.vpc_id == var.vpc_id
      error_message = "Instances can't move from ${self.vpc_id} to another VPC. Put vpc_id back. To move, make another cluster under another name, or run `terraform destroy` first."
    }
  }

  # protection.tf expects that resource to exist if the security groups do.
  depends_on = [terraform_data.checks]
}

resource "aws_security_group" "control_plane" {
  name_prefix = "${local.name}-control-plane-"
  description = "The control planes of a nodeboot cluster"
  vpc_id      = var.vpc_id
  tags        = merge(local.tags, { Name = "${local.name}-control-plane", "nodeboot:created" = plantimestamp() })

  lifecycle {
    ignore_changes = [name_prefix, vpc_id, tags["nodeboot:created"], tags_all["nodeboot:created"]]
  }
}

data "aws_security_groups" "tagged" {
  filter {
    name   = "tag-key"
    values = [local.cluster_tag]
  }
}

locals {
  tagged_security_groups = setintersection(data.aws_security_groups.tagged.ids, flatten([for pool in local.declared : pool.security_group_ids]))

  node_security_group          = aws_security_group.node.id
  control_plane_security_group = aws_security_group.control_plane.id
}

resource "aws_vpc_security_group_ingress_rule" "cluster" {
  for_each = {
    kubelet = { to = local.node_security_group, from = local.node_security_group, protocol = "tcp", ports = [10250, 10250] }
    vxlan   = { to = local.node_security_group, from = local.node_security_group, protocol = "udp", ports = [4789, 4789] }
    api     = { to = local.control_plane_security_group, from = local.node_security_group, protocol = "tcp", ports = [6443, 6443] }
    etcd    = { to = local.control_plane_security_group, from = local.control_plane_security_group, protocol = "tcp", ports = [2379, 2380] }
  }

  description                  = each.key
  security_group_id            = each.value.to
  referenced_security_group_id = each.value.from
  ip_protocol                  = each.value.protocol
  from_port                    = each.value.ports[0]
  to_port                      = each.value.ports[1]

  lifecycle {
    ignore_changes = [description]
  }
}

resource "aws_vpc_security_group_ingress_rule" "api_clients" {
  for_each = toset(var.api_cidrs)

  description       = "api clients"
  security_group_id = local.balanced ? aws_security_group.balancer[0].id : local.control_plane_security_group
  cidr_ipv4         = each.key
  ip_protocol       = "tcp"
  from_port         = local.balanced ? module.spec.endpoint.port : 6443
  to_port           = local.balanced ? module.spec.endpoint.port : 6443
}

# Registries and Git hosts have no fixed addresses. Routes and network ACLs can narrow this.
# trivy:ignore:AWS-0104
resource "aws_vpc_security_group_egress_rule" "anywhere" {
  description       = "AWS, registries and Git"
  security_group_id = local.node_security_group
  cidr_ipv4         = "0.0.0.0/0"
  ip_protocol       = "-1"
}
