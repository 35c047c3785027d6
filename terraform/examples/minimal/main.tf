# One control plane and two workers.

module "cluster" {
  source = "../.."

  spec       = file("${path.module}/cluster.yaml")
  ami_id     = var.ami_id
  vpc_id     = var.vpc_id
  subnet_ids = var.subnet_ids

  pools = {
    control-plane = { count = 1 }
    worker        = { count = 2 }
  }
}

output "instances" {
  value = module.cluster.instances
}
