variable "pools" {
  description = "Sets of like instances, by name. docs/terraform.md describes the fields."
  nullable    = false
  type = map(object({
    profile            = optional(string)
    instance_type      = optional(string, "t3.medium")
    cpu_credits        = optional(string)
    count              = optional(number, 1)
    autoscaling        = optional(object({ min = number, max = number }))
    cluster_autoscaler = optional(bool, true)
    spot               = optional(bool, false)
    ami_id             = optional(string)
    package            = optional(object({ url = string, sha256 = string }))
    user_data          = optional(string)
    subnet_ids         = optional(list(string))
    security_group_ids = optional(list(string), [])
    private_ips        = optional(list(string), [])
    public_ip          = optional(bool)
    elastic_ip         = optional(bool, false)
    elastic_ip_ids     = optional(list(string), [])
    target_groups      = optional(map(string), {})
    disk_gib           = optional(number, 30)
    disk_iops          = optional(number)
    disk_throughput    = optional(number)
    disk_key           = optional(object({ arn = string }))
    data_volumes       = optional(list(object({ device = string, size_gib = number, type = optional(string, "gp3"), iops = optional(number), throughput = optional(number), snapshot_id = optional(string), scratch = optional(bool, false) })), [])
    role               = optional(object({ name = optional(string), policy_arns = optional(map(string), {}), policies = optional(map(string), {}) }))
    hop_limit          = optional(number, 1)
    tags               = optional(map(string), {})
  }))
}

variable "as_written" {
  description = "The same pools. Conversion to a type drops the fields that it doesn't know, and here they are kept."
  type        = any
}
