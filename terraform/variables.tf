variable "spec" {
  description = "The spec's text, such as file(\"cluster.yaml\"). It must be known at plan time."
  type        = string
}

variable "ami_id" {
  description = "The image of new instances. Changing it replaces the instances of groups, and no single instance."
  type        = string
}

variable "vpc_id" {
  description = "The VPC. Its ranges must not overlap the spec's pod and service ranges."
  type        = string
}

variable "subnet_ids" {
  description = "One subnet for each zone to use. Nodes there must reach SSM, EC2, their registries and Git."
  type        = list(string)

  validation {
    condition     = length(var.subnet_ids) > 0
    error_message = "Give at least one subnet."
  }
}

# With a type here, Terraform would drop a misspelt field in silence. modules/pools has the type.
variable "pools" {
  description = "Sets of like instances, by name. docs/terraform.md describes the fields."
  type        = any
}

variable "deletion_protection" {
  description = "Whether to refuse a plan that would lose etcd's quorum, a data volume, or the cluster's name, ID, endpoint or issuer. It doesn't stop `terraform destroy`."
  type        = bool
  default     = true
  nullable    = false
}

variable "package" {
  description = "For a stock image: the URL and SHA-256 of nodeboot's deb or rpm."
  type        = object({ url = string, sha256 = string })
  default     = null
}

variable "prefix" {
  description = "Where in SSM the cluster lives. By default, /nodeboot/NAME."
  type        = string
  default     = null
}

variable "api_cidrs" {
  description = "IPv4 ranges, besides the nodes, that may reach the API server."
  type        = list(string)
  default     = []
}

variable "public_balancer" {
  description = "A balancer for the API server on the internet: its public subnets, one in each zone that has control planes, and the IPv4 ranges that may reach it."
  type        = object({ subnet_ids = list(string), cidrs = list(string) })
  default     = null

  validation {
    condition     = try(min(length(var.public_balancer.subnet_ids), length(var.public_balancer.cidrs)) > 0, true)
    error_message = "Give public_balancer at least one subnet and one range."
  }
}

variable "cert_sans" {
  description = "More names and addresses for the API server's certificate. Unlike the spec's, they may be unknown at plan time."
  type        = list(string)
  default     = []
  nullable    = false
}

# An object, because Terraform can't tell at plan time whether the ARN of a key that it has yet to make is null.
variable "disk_key" {
  description = "The arn of the KMS key for new disks. By default, the account's key for EBS."
  type        = object({ arn = string })
  default     = null

  validation {
    condition     = var.disk_key == null || can(regex("^arn:[a-z-]+:kms:[a-z0-9-]+:[0-9]{12}:key/", var.disk_key.arn))
    error_message = "disk_key.arn must be a KMS key's ARN, and not an alias."
  }
}

variable "grant_disk_keys" {
  description = "Whether to grant Auto Scaling the use of each group's disk_key. Turn it off if the keys' own policies allow that."
  type        = bool
  default     = true
  nullable    = false
}

variable "private_zone" {
  description = "Whether to make a private Route 53 zone for kubernetes.endpoint. If not, point that name at the output balancer yourself."
  type        = bool
  default     = true
}

variable "irsa" {
  description = "Whether to make an OIDC issuer and its IAM provider, so that service accounts can assume roles."
  type        = bool
  default     = false
  nullable    = false
}

variable "irsa_public_bucket" {
  description = "Whether S3 serves the issuer's two documents to anyone. By default the bucket is private, behind CloudFront."
  type        = bool
  default     = false
  nullable    = false
}

variable "delete_backups_on_destroy" {
  description = "Whether destroy deletes the cluster's key, and so every backup under it. Apply the change first. docs/aws.md has the details."
  type        = bool
  default     = false
}

variable "key_administrators" {
  description = "ARNs of the IAM roles and users that may use the cluster's key, and so read its join secrets and backups."
  type        = list(string)
  default     = []
}

variable "earlier_kms_keys" {
  description = "ARNs of the keys that destroyed clusters of this name left behind, to restore their backups."
  type        = list(string)
  default     = []
}

variable "ecr_repositories" {
  description = "ARNs of the ECR repositories that nodes may pull from. By default, all of this account and region."
  type        = list(string)
  default     = null
}

variable "permissions_boundary" {
  description = "The ARN of a permissions boundary for every role."
  type        = string
  default     = null
}

variable "tags" {
  description = "Tags for what the module makes."
  type        = map(string)
  default     = {}
}
