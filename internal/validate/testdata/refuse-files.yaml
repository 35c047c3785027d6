name: files
defaults:
  timezone: UTC
  containerd: {mirrors: {docker.io: [https://cache.example.com]}}
  files:
    - path: /etc/kubernetes/manifests/kube-apiserver.yaml # refused: use kubernetes.clusterConfiguration
    - path: /etc/kubernetes/manifests/etcd.yaml.bak
      content: "metadata: {name: etcd, namespace: kube-system}" # refused: take the place of kubeadm's etcd
    - path: /etc/kubernetes/admin.conf # refused: kubeconfigFor
    - path: /etc/kubernetes/kubelet.conf # refused: a kubeconfig
    - path: /etc/kubernetes/pki/apiserver.crt # refused: kubernetes.certSANs
    - path: /etc/kubernetes/pki/front-proxy-ca.key # refused: PKI
    - path: /etc/kubernetes/nodeboot/mark.json # refused: the agent's own
    - path: /etc/kubernetes/nodeboot/kubelet.conf.d/99-mine.conf # refused: use kubelet.config
    - path: /var/lib/kubelet/config.yaml # refused: use kubelet.config
    - path: /var/lib/kubelet/pki/kubelet-client-current.pem # refused: the kubelet's own state
    - path: /etc/containerd/config.toml # refused: use containerd.config
    - path: /etc/containerd/certs.d/docker.io/hosts.toml # refused: use containerd.mirrors
    - path: /etc/crictl.yaml # refused: written by the agent
    - path: /etc/crictl.yaml/inner # refused: written by the agent
    - path: /etc/hosts # refused: commands
    - path: /etc/localtime # refused: use timezone
    - path: /etc/nodeboot/agent.yaml # refused: user-data
    - path: /etc/default/kubelet # refused: use kubelet.extraArgs
    - path: /etc/cni/net.d/10-calico.conflist # refused: calico.patches
    - path: /usr/local/bin/kubelet # refused: use kubernetes.version
    - path: /bin/agent # refused: a program
    - path: /opt/cni/bin/portmap # refused: a program
    - path: /lib/systemd/system/nodeboot.service # refused: drop-in
    - path: /etc/systemd/system/kubelet.service.d/10-nodeboot-guard.conf # refused: the agent's own
    - path: /etc/systemd/system/kubelet.service.d/override.conf
      content: "[Service]\nExecStart=\nExecStart=/usr/bin/kubelet" # refused: use kubelet.extraArgs
    - path: /proc/sys/vm/swappiness # refused: use sysctls
    - path: /etc/kubernetes # refused: is a directory
    - path: /srv/app # refused: is a directory
    - path: /srv/app/config
    - {path: /srv/closed, mode: "0000"} # refused: use 0400
profiles:
  worker:
  control-plane:
    kubeconfigFor: [root]
    files:
      - path: /root/.kube/config # refused: kubeconfigFor
