# Stores each spec under /specs/NAME.

variable "files" {
  type = map(string)
}

module "spec" {
  source   = "../modules/spec"
  for_each = var.files

  spec   = file(each.value)
  prefix = "/specs/${each.key}"
}

output "secrets" {
  value = { for name, spec in module.spec : name => spec.secret_parameters }
}

output "worker_secrets" {
  value = { for name, spec in module.spec : name => spec.worker_secret_parameters }
}
