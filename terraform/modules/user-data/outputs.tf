output "text" {
  description = "The user-data."
  value       = "#cloud-config\n${coalesce(local.stock, local.baked)}"
}
