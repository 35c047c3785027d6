# The spec is stored as it was written, so it can't hold a name that AWS makes up
# during the apply. It names the endpoint itself, and a private zone points that
# name at the balancer. The name, which is in every certificate, then also
# outlives the balancer.

locals {
  endpoint_is_address = can(cidrhost("${module.spec.endpoint.host}/32", 0))
  balanced            = module.spec.endpoint != null && !local.endpoint_is_address

  # A lone control plane with a fixed address needs no balancer.
  control_plane_is_endpoint = try(
    module.spec.endpoint.port == 6443 && one(flatten([for pool in local.control_planes : pool.private_ips])) == module.spec.endpoint.host && sum(local.control_planes[*].count) == 1,
    false,
  )

  own_control_plane_subnets = flatten([
    for name, pool in local.declared : pool.subnet_ids if local.balanced && local.roles[name] == "control-plane" && pool.subnet_ids != null
  ])
}

# A balancer reaches only the zones in which it has a subnet, and takes one subnet in each.
data "aws_subnet" "balancer" {
  count = length(local.own_control_plane_subnets) == 0 ? 0 : length(var.subnet_ids) + length(local.own_control_plane_subnets)

  id = concat(var.subnet_ids, local.own_control_plane_subnets)[count.index]
}

locals {
  balancer_subnets = length(local.own_control_plane_subnets) == 0 ? var.subnet_ids : [
    for ids in { for subnet in data.aws_subnet.balancer : subnet.availability_zone => subnet.id... } : ids[0]
  ]
}

resource "aws_lb" "api" {
  count = local.balanced ? 1 : 0

  name_prefix                      = "api-"
  load_balancer_type               = "network"
  internal                         = true
  subnets                          = local.balancer_subnets
  security_groups                  = [aws_security_group.balancer[0].id]
  enable_cross_zone_load_balancing = true
  tags                             = merge(local.tags, { Name = "${local.name}-api", "nodeboot:created" = plantimestamp() })

  lifecycle {
    # protection.tf explains this tag.
    ignore_changes = [tags["nodeboot:created"], tags_all["nodeboot:created"]]

    postcondition {
      condition     = !local.protected || try(self.tags["nodeboot:created"], "") != plantimestamp() || try(length(data.aws_lbs.existing[0].arns), 0) == 0
      error_message = "This plan would replace the balancer, as taking a subnet from subnet_ids or a zone from the control planes does, and cut every node off from the API server. To leave a subnet, first give the pools subnet_ids of their own, and replace the instances in it one at a time. Then take it from the balancer with `aws elbv2 set-subnets`, and only then from subnet_ids. ${local.refusal}"
    }
  }
}

resource "aws_lb_target_group" "api" {
  count = local.balanced ? 1 : 0

  name_prefix          = "api-"
  vpc_id               = var.vpc_id
  protocol             = "TCP"
  port                 = 6443
  deregistration_delay = 30
  tags                 = merge(local.tags, { Name = "${local.name}-api" })

  # With it on, a control plane that the balancer sends back to itself times out.
  preserve_client_ip = false

  health_check {
    protocol            = "HTTPS"
    path                = "/readyz"
    interval            = 5
    timeout             = 4
    healthy_threshold   = 2
    unhealthy_threshold = 2
  }
}

resource "aws_lb_listener" "api" {
  count = local.balanced ? 1 : 0

  load_balancer_arn = aws_lb.api[0].arn
  protocol          = "TCP"
  port              = module.spec.endpoint.port

  default_action {
    type             = "forward"
    target_group_arn = aws_lb_target_group.api[0].arn
  }
}

resource "aws_lb_target_group_attachment" "api" {
  for_each = { for name, instance in local.instances : name => instance if local.balanced && local.roles[instance.pool] == "control-plane" }

  target_group_arn = aws_lb_target_group.api[0].arn
  target_id        = aws_instance.node[each.key].id
}

resource "aws_route53_zone" "api" {
  count = local.balanced && var.private_zone ? 1 : 0

  name    = module.spec.endpoint.host
  comment = "The API server of the nodeboot cluster ${local.name}"
  tags    = local.tags

  vpc {
    vpc_id = var.vpc_id
  }
}

resource "aws_route53_record" "api" {
  count = local.balanced && var.private_zone ? 1 : 0

  zone_id = aws_route53_zone.api[0].zone_id
  name    = module.spec.endpoint.host
  type    = "A"

  alias {
    name                   = aws_lb.api[0].dns_name
    zone_id                = aws_lb.api[0].zone_id
    evaluate_target_health = false
  }
}

resource "aws_security_group" "balancer" {
  count = local.balanced ? 1 : 0

  name_prefix = "${local.name}-api-"
  description = "The API balancer of a nodeboot cluster"
  vpc_id      = var.vpc_id
  tags        = merge(local.tags, { Name = "${local.name}-api" })
}

resource "aws_vpc_security_group_ingress_rule" "nodes_to_balancer" {
  count = local.balanced ? 1 : 0

  description                  = "nodes"
  security_group_id            = aws_security_group.balancer[0].id
  referenced_security_group_id = local.node_security_group
  ip_protocol                  = "tcp"
  from_port                    = module.spec.endpoint.port
  to_port                      = module.spec.endpoint.port

  lifecycle {
    ignore_changes = [description]
  }
}

resource "aws_vpc_security_group_egress_rule" "balancer_to_api" {
  count = local.balanced ? 1 : 0

  description                  = "the API servers"
  security_group_id            = aws_security_group.balancer[0].id
  referenced_security_group_id = local.control_plane_security_group
  ip_protocol                  = "tcp"
  from_port                    = 6443
  to_port                      = 6443

  lifecycle {
    ignore_changes = [description]
  }
}

resource "aws_vpc_security_group_ingress_rule" "balancer_to_api" {
  count = local.balanced ? 1 : 0

  description                  = "the balancer"
  security_group_id            = local.control_plane_security_group
  referenced_security_group_id = aws_security_group.balancer[0].id
  ip_protocol                  = "tcp"
  from_port                    = 6443
  to_port                      = 6443

  lifecycle {
    ignore_changes = [description]
  }
}
