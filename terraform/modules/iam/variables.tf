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
  description = "The bucket and key prefix of backups."
  type        = object({ bucket = string, prefix = string })
  default     = null
}

variable "ecr_repositories" {
  description = "ARNs of the ECR repositories that nodes may pull from. By default, all of this account and region."
  type        = list(string)
  default     = null
}

variable "permissions_boundary" {
  description = "The ARN of a permissions boundary for both roles."
  type        = string
  default     = null
}

variable "tags" {
  description = "Tags for the roles and instance profiles."
  type        = map(string)
  default     = {}
}
