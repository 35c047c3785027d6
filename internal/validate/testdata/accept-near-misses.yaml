# renders: containerRuntimeEndpoint: unix:///run/containerd/containerd.sock aws:/// 10.0.0.2 memory.available<100Mi
name: near-misses
kubernetes:
  endpoint: localhost:8443
  clusterConfiguration:
    apiServer:
      extraArgs:
        - {name: enable-admission-plugins, value: AlwaysPullImages}
        - {name: disable-admission-plugins, value: NodeRestriction}
        - {name: runtime-config, value: "api/all=false,api/ga=true"}
        - {name: service-node-port-range, value: 20000-32767}
        - {name: oidc-ca-file, value: /etc/kubernetes/pki/oidc.crt}
    controllerManager: {extraArgs: [{name: flex-volume-plugin-dir, value: /opt/libexec/volume/exec}]}
    scheduler: {extraArgs: [{name: bind-address, value: 127.0.0.1}, {name: secure-port, value: 10259}]}
    etcd: {local: {extraArgs: [{name: quota-backend-bytes, value: 8589934592}]}}
  kubeProxy: {bindAddress: 0.0.0.0, metricsBindAddress: "127.0.0.1:10249"}
defaults:
  kubelet:
    config:
      containerRuntimeEndpoint: ""
      providerID: ""
      clusterDNS: [10.96.0.10, 10.0.0.2]
      cpuManagerPolicy: static
      kubeReserved: {cpu: "0"}
      allowedUnsafeSysctls: ["kernel.msg*", "net.*", net/core/somaxconn]
    extraArgs:
      max-pods: 50
      fail-swap-on: false
      system-reserved: cpu=500m, memory=1Gi
      eviction-hard: memory.available<100Mi,nodefs.available<10%
  files:
    - {path: /etc/sysctl.d/60-cis.conf, content: "net.ipv4.ip_forward = 0"}
    - {path: /etc/sysctl.d/k8s.conf, content: "# net.ipv4.ip_forward = 0\nnet.ipv4.ip_forward = 1\n"}
    - {path: /etc/modprobe.d/cis.conf, content: "install cramfs /bin/false\n# install overlay /bin/false\n"}
    - {path: /etc/systemd/system/kubelet.service.d/env.conf, content: "[Service]\nEnvironment=GOGC=50"}
    - {path: /etc/kubernetes/manifests/secret.yaml, content: {ssm: /team/pod}}
profiles:
  control-plane: {files: [{path: /etc/kubernetes/pki/oidc.crt}]}
  worker:
argocd:
  repositories: [{url: "ssh://git@github.com/a/b.git"}]
  rootApp: {repoURL: "https://an-organisation-with-a-long-name@dev.azure.com/an-organisation-with-a-long-name/p/_git/r"}
