name: content
defaults:
  modules: [nf-conntrack]
  files:
    - {path: /etc/sysctl.conf, content: "net.ipv4.ip_forward=0"} # refused: net.ipv4.ip_forward
    - {path: /etc/sysctl.d/k8s.conf, content: "vm.swappiness = 1\n-net/ipv4/ip_forward = 0\n"} # refused: net.ipv4.ip_forward
    - {path: /lib/modprobe.d/x.conf, content: "install cramfs /bin/true\ninstall overlay /bin/false\n"} # refused: "overlay"
    - {path: /etc/modprobe.d/y.conf, content: "install nf_conntrack /bin/true"} # refused: "nf_conntrack"
    - path: /etc/systemd/system/kubelet.service.d/10-args.conf
      content: "[Service]\nEnvironment=\"KUBELET_EXTRA_ARGS=--v=2\"" # refused: use kubelet.extraArgs
    - {path: /etc/containerd/conf.d/a.conf, content: "version = 2"} # refused: only *.toml
    - {path: /etc/kubernetes/manifests/a.yaml, content: "kind: Pod\n  bad: ["} # refused: would skip
    - {path: /etc/kubernetes/manifests/b.yaml, content: "kind: Deployment"} # refused: use manifests
argocd:
  enabled: false
  rootApp: {repoURL: "https://git.example.com/a.git"} # refused: argocd.enabled: true
