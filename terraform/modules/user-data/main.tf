# Renders a node's cloud-init user-data. It holds no secret.

terraform {
  required_version = ">= 1.9"
}

locals {
  settings = { cluster = var.cluster, profile = var.profile, prefix = var.prefix }
  agent_yaml = {
    path        = "/etc/nodeboot/agent.yaml"
    permissions = "0644"
    content     = yamlencode({ for name, value in local.settings : name => value if value != null })
  }

  baked = yamlencode({
    write_files = [local.agent_yaml]
    # A blocking start would wait for the cloud-init stage that runs it.
    runcmd = [["systemctl", "--no-block", "reload-or-restart", "nodeboot.service"]]
  })

  stock = one([
    for package in var.package[*] : yamlencode({
      write_files = [local.agent_yaml, {
        path        = "/var/lib/cloud/scripts/per-instance/install-nodeboot"
        permissions = "0755"
        content     = templatefile("${path.module}/install.sh.tftpl", package)
      }]
    })
  ])
}
