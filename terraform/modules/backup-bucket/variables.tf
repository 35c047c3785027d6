variable "name" {
  description = "The bucket's name, as in the spec's backup.bucket."
  type        = string
}

variable "keep_deleted_days" {
  description = "For how many days a deleted backup can be recovered."
  type        = number
  default     = 14
}

variable "tags" {
  description = "Tags for the bucket."
  type        = map(string)
  default     = {}
}
