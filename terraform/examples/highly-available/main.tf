# Three control planes behind a balancer, two groups of workers, and backups.
# Apply backups/ first: it makes the bucket that the spec names.

module "cluster" {
  source = "../.."

  spec       = file("${path.module}/cluster.yaml")
  ami_id     = var.ami_id
  vpc_id     = var.vpc_id
  subnet_ids = var.subnet_ids

  pools = {
    control-plane = { count = 3, instance_type = "m6i.large" }
    general       = { autoscaling = { min = 2, max = 6 }, instance_type = "m6i.large" }
    batch         = { autoscaling = { min = 0, max = 10 }, instance_type = "c6i.xlarge", spot = true }
  }
}

output "instances" {
  value = module.cluster.instances
}
