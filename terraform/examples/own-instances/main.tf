# Your own instances and security group, with only the module's small parts.

module "spec" {
  source = "../../modules/spec"

  spec = file("${path.module}/cluster.yaml")
}

module "iam" {
  source = "../../modules/iam"

  cluster                  = module.spec.name
  prefix                   = module.spec.prefix
  secret_parameters        = module.spec.secret_parameters
  worker_secret_parameters = module.spec.worker_secret_parameters
  backup                   = module.spec.backup
  image_prefixes           = module.spec.image_prefixes
  own_issuer_bucket        = module.spec.own_issuer_bucket
}

# There is no profile here: the spec matches each instance by its Name tag.
module "user_data" {
  source = "../../modules/user-data"

  cluster = module.spec.name
}

# Registries and Git hosts have no fixed addresses, so nodes may reach any.
# trivy:ignore:AWS-0104
resource "aws_security_group" "nodes" {
  name_prefix = "own-nodes-"
  description = "Every node of the cluster"
  vpc_id      = var.vpc_id
  tags        = { "kubernetes.io/cluster/${module.spec.name}" = "owned" }

  ingress {
    description = "other nodes"
    protocol    = "-1"
    from_port   = 0
    to_port     = 0
    self        = true
  }

  egress {
    description = "AWS, registries and Git"
    protocol    = "-1"
    from_port   = 0
    to_port     = 0
    cidr_blocks = ["0.0.0.0/0"]
  }

  lifecycle {
    # A new description would replace the group, which instances use.
    ignore_changes = [description]
  }
}

resource "aws_instance" "node" {
  for_each = { own-master = "control-plane", own-worker-1 = "worker" }

  ami                    = var.ami_id
  instance_type          = "t3.medium"
  subnet_id              = var.subnet_ids[0]
  vpc_security_group_ids = [aws_security_group.nodes.id]
  iam_instance_profile   = module.iam.instance_profiles[each.value]
  user_data              = module.user_data.text
  tags                   = { Name = each.key, "nodeboot:cluster" = module.spec.name, "nodeboot:infrastructure" = "required" }

  metadata_options {
    http_tokens                 = "required"
    http_put_response_hop_limit = 1
  }

  root_block_device {
    volume_size = 30
    volume_type = "gp3"
    encrypted   = true
  }

  lifecycle {
    ignore_changes = [
      # These would replace or stop the control plane. An instance gets them when it is replaced.
      ami, user_data, subnet_id, root_block_device[0].encrypted,
      # The node itself writes this tag.
      tags["nodeboot:status"], tags_all["nodeboot:status"],
    ]
  }
}
