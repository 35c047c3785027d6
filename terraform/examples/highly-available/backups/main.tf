# The bucket has a state of its own, so that it outlives the cluster.

module "bucket" {
  source = "../../../modules/backup-bucket"

  name = yamldecode(file("${path.module}/../cluster.yaml")).backup.bucket
}
