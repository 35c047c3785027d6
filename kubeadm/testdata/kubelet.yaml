apiVersion: kubelet.config.k8s.io/v1beta1
cgroupDriver: systemd
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
failCgroupV1: false
kind: KubeletConfiguration
kubeReserved:
  cpu: 70m
  ephemeral-storage: 1Gi
  memory: 256Mi
  pid: "1000"
providerID: aws:///us-east-1a/i-0123456789abcdef0
resolvConf: /etc/resolv.conf
serverTLSBootstrap: true
