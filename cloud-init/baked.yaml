#cloud-config
# User-data for an image made by `agent bake`. It holds no secret.
#
# Set the cluster and the profile below. An instance that has the tags
# nodeboot:cluster and nodeboot:profile needs no user-data at all.
write_files:
  - path: /etc/nodeboot/agent.yaml
    permissions: "0644"
    content: |
      cluster: demo
      profile: worker
runcmd:
  # The image has the unit enabled already; this makes the agent read the file now.
  - [systemctl, --no-block, reload-or-restart, nodeboot.service]
