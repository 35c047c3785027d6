apiVersion: kubeadm.k8s.io/v1beta4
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
  - FileAvailable--etc-kubernetes-kubelet.conf
  - FileAvailable--etc-kubernetes-bootstrap-kubelet.conf
  - FileAvailable--etc-kubernetes-pki-ca.crt
  - Port-10250
  name: ip-10-0-0-10.ec2.internal
timeouts:
  discovery: 20s
  kubeletHealthCheck: 25s
  kubernetesAPICall: 20s
