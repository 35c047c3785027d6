# A second balancer, by which people reach the API server from the internet. Nodes never use it.

locals {
  public = var.public_balancer != null ? 1 : 0
}

# Being public is its purpose, and only public_balancer.cidrs reach it.
# trivy:ignore:AWS-0053
resource "aws_lb" "public" {
  count = local.public

  name_prefix                      = "api-"
  load_balancer_type               = "network"
  internal                         = false
  subnets                          = var.public_balancer.subnet_ids
  security_groups                  = [aws_security_group.public[0].id]
  enable_cross_zone_load_balancing = true
  tags                             = merge(local.tags, { Name = "${local.name}-public-api" })
}

# A target group serves one balancer.
resource "aws_lb_target_group" "public" {
  count = local.public

  name_prefix          = "api-"
  vpc_id               = var.vpc_id
  protocol             = "TCP"
  port                 = 6443
  deregistration_delay = 30
  tags                 = merge(local.tags, { Name = "${local.name}-public-api" })

  health_check {
    protocol            = "HTTPS"
    path                = "/readyz"
    interval            = 5
    timeout             = 4
    healthy_threshold   = 2
    unhealthy_threshold = 2
  }
}

resource "aws_lb_listener" "public" {
  count = local.public

  load_balancer_arn = aws_lb.public[0].arn
  protocol          = "TCP"
  port              = 6443

  default_action {
    type             = "forward"
    target_group_arn = aws_lb_target_group.public[0].arn
  }
}

resource "aws_lb_target_group_attachment" "public" {
  for_each = { for name, instance in local.instances : name => instance if local.public > 0 && local.roles[instance.pool] == "control-plane" }

  target_group_arn = aws_lb_target_group.public[0].arn
  target_id        = aws_instance.node[each.key].id
}

resource "aws_security_group" "public" {
  count = local.public

  name_prefix = "${local.name}-public-api-"
  description = "The public API balancer of a nodeboot cluster"
  vpc_id      = var.vpc_id
  tags        = merge(local.tags, { Name = "${local.name}-public-api" })
}

resource "aws_vpc_security_group_ingress_rule" "clients_to_public" {
  for_each = toset(flatten(var.public_balancer[*].cidrs))

  description       = "api clients"
  security_group_id = aws_security_group.public[0].id
  cidr_ipv4         = each.key
  ip_protocol       = "tcp"
  from_port         = 6443
  to_port           = 6443
}

resource "aws_vpc_security_group_egress_rule" "public_to_api" {
  count = local.public

  description                  = "the API servers"
  security_group_id            = aws_security_group.public[0].id
  referenced_security_group_id = local.control_plane_security_group
  ip_protocol                  = "tcp"
  from_port                    = 6443
  to_port                      = 6443

  lifecycle {
    ignore_changes = [description]
  }
}

resource "aws_vpc_security_group_ingress_rule" "public_to_api" {
  count = local.public

  description                  = "the public balancer"
  security_group_id            = local.control_plane_security_group
  referenced_security_group_id = aws_security_group.public[0].id
  ip_protocol                  = "tcp"
  from_port                    = 6443
  to_port                      = 6443

  lifecycle {
    ignore_changes = [description]
  }
}
