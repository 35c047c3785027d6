# The deb and the rpm. dist.sh sets the variables, and runs nfpm where it has staged the files.
name: nodeboot
arch: ${ARCH}
version: ${PACKAGE_VERSION}
section: admin
maintainer: The nodeboot project
description: |-
  Agent that makes an EC2 instance a node of a kubeadm cluster
  It sets up the operating system, containerd and the kubelet, runs kubeadm,
  and hands the cluster over to Argo CD.
depends: [systemd]
rpm:
  buildhost: localhost # the real name would make two builds differ
contents:
  - {src: agent, dst: /usr/bin/agent, file_info: {mode: 0755}}
  - {src: nodeboot.service, dst: /usr/lib/systemd/system/nodeboot.service, file_info: {mode: 0644}}
  - {src: alerts.yaml, dst: /usr/share/nodeboot/alerts.yaml, file_info: {mode: 0644}}
  - {src: doc/, dst: /usr/share/doc/nodeboot, file_info: {mode: 0644}}
  - {src: completion.bash, dst: /usr/share/bash-completion/completions/agent, file_info: {mode: 0644}}
  - {src: completion.fish, dst: /usr/share/fish/vendor_completions.d/agent.fish, file_info: {mode: 0644}}
  - {src: completion.zsh, dst: /usr/share/zsh/vendor-completions/_agent, file_info: {mode: 0644}, packager: deb}
  - {src: completion.zsh, dst: /usr/share/zsh/site-functions/_agent, file_info: {mode: 0644}, packager: rpm}
scripts:
  postinstall: scripts/postinstall.sh
  preremove: scripts/preremove.sh
  postremove: scripts/postremove.sh
