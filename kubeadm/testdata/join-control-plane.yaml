apiVersion: kubeadm.k8s.io/v1beta4
controlPlane:
  certificateKey: bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb
  localAPIEndpoint:
    advertiseAddress: 10.0.0.10
    bindPort: 6443
discovery:
  bootstrapToken:
    apiServerEndpoint: api.example.com:6443
    caCertHashes:
    - sha256:aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa
    token: abcdef.0123456789abcdef
kind: JoinConfiguration
nodeRegistration:
  criSocket: unix:///run/containerd/containerd.sock
  ignorePreflightErrors:
  - DirAvailable--var-lib-etcd
  name: ip-10-0-0-10.ec2.internal
timeouts:
  discovery: 20s
  kubeletHealthCheck: 25s
  kubernetesAPICall: 20s
