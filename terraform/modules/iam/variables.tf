variable "cluster" {
  description = "The cluster's name."
  type        = string
}

variable "prefix" {
  description = "Where in SSM the cluster lives, such as /nodeboot/demo."
  type        = string

  validation {
    condition     = can(regex("^(/[a-zA-Z0-9_.-]+)+$", var.prefix))
    error_message = "The prefix must be a path such as /nodeboot/demo, with no slash at its end."
  }
}

variable "secret_parameters" {
  description = "Names or ARNs of the SSM parameters that control planes take secrets from. Workers are denied them, unless they are in worker_secret_parameters too."
  type        = list(string)
  default     = []
}

variable "worker_secret_parameters" {
  description = "Names or ARNs of the SSM parameters that workers take secrets from."
  type        = list(string)
  default     = []
}

variable "backup" {
  description = "The output backup of modules/spec. By default, the module makes a bucket."
  type = object({
    enabled   = optional(bool, true)
    bucket    = optional(string)
    prefix    = optional(string)
    region    = optional(string)
    kms_key   = optional(string)
    keep_days = optional(number, 14)
  })
  default  = {}
  nullable = false
}

variable "delete_backups_on_destroy" {
  description = "Whether destroy deletes the cluster's key, and so every backup under it. Apply the change first. While it is true, the module's bucket also expires each backup after 30 days, or after backup.keepDays if that is longer."
  type        = bool
  default     = false
  nullable    = false
}

variable "key_administrators" {
  description = "ARNs of the IAM roles and users that may use the cluster's key, and so read its join secrets and backups. A name may have wildcards."
  type        = list(string)
  default     = []
  nullable    = false

  validation {
    condition     = alltrue([for arn in var.key_administrators : can(regex("^arn:[a-z-]+:iam::[0-9]{12}:(role|user)/\\S+$", arn))])
    error_message = "Each of key_administrators must be the ARN of an IAM role or user, such as arn:aws:iam::123456789012:role/admin. For an assumed role, name the role and not the session."
  }
}

variable "earlier_kms_keys" {
  description = "ARNs of the keys that destroyed clusters of this name left behind. Control planes get a grant on each, so that they can restore those clusters' backups."
  type        = list(string)
  default     = []
  nullable    = false

  validation {
    condition     = alltrue([for arn in var.earlier_kms_keys : can(regex("^arn:[a-z-]+:kms:[a-z0-9-]+:[0-9]{12}:key/[\\w-]+$", arn))])
    error_message = "Each of earlier_kms_keys must be a key's ARN, such as arn:aws:kms:eu-west-1:123456789012:key/ID. `aws s3api head-object` on a backup shows it."
  }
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

variable "own_issuer_bucket" {
  description = "The output own_issuer_bucket of modules/spec. Control planes may publish their keys there."
  type        = string
  default     = null
}

variable "cert_sans" {
  description = "More names and addresses for the API server's certificate. Unlike the spec's, they may be unknown at plan time."
  type        = list(string)
  default     = []
  nullable    = false

  # Nodes would refuse the whole parameter.
  validation {
    condition = alltrue([
      for name in var.cert_sans :
      can(cidrhost("${name}/32", 0)) || can(regex("(?i)^(\\*\\.)?[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?(\\.[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?)*$", name))
    ])
    error_message = "Each of cert_sans must be a DNS name or an IP address, with no scheme or port."
  }
}

variable "pool_roles" {
  description = "More roles for nodes, by pool. Each has the rights of its kind, control-plane or worker, and its own policies."
  type = map(object({
    kind        = string
    name        = optional(string)
    policy_arns = optional(map(string), {})
    policies    = optional(map(string), {})
  }))
  default  = {}
  nullable = false

  validation {
    condition     = alltrue([for role in var.pool_roles : contains(["control-plane", "worker"], role.kind)])
    error_message = "The kind of a pool's role must be control-plane or worker."
  }
}

variable "pod_imds_profiles" {
  description = "The spec's profiles whose pods may reach IMDS, and so use the node's role. Their instances also need a hop limit of 2."
  type        = list(string)
  default     = []
  nullable    = false
}

variable "ecr_repositories" {
  description = "ARNs of the ECR repositories that nodes may pull from. By default, all of this account and region."
  type        = list(string)
  default     = null
}

variable "image_prefixes" {
  description = "The spec module's output of that name. Nodes may fill the pull-through caches among them that are in ECR."
  type        = list(string)
  default     = []
  nullable    = false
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
