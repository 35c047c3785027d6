# renders: 169.254.20.10 net.ipv4.conf.*.rp_filter vm.overcommit_memory fs.inotify.max_user_instances LimitNOFILE
# renders: /etc/kubernetes/manifests/haproxy.yaml conf.d/*.toml gpu.toml
name: ordinary
kubernetes:
  endpoint: api.example.com
  clusterConfiguration:
    controlPlaneEndpoint: api.example.com
    apiServer:
      extraArgs:
        - {name: service-account-issuer, value: "https://oidc.example.com"}
        - {name: service-account-issuer, value: "https://kubernetes.default.svc.cluster.local"}
        - {name: authorization-mode, value: "Node,RBAC,Webhook"}
        - {name: authorization-webhook-config-file, value: /etc/kubernetes/pki/webhook.yaml}
        - {name: audit-policy-file, value: /etc/kubernetes/audit.yaml}
        - {name: audit-log-path, value: "-"}
        - {name: etcd-prefix, value: /registry}
      extraVolumes:
        - {name: audit, hostPath: /etc/kubernetes/audit.yaml, mountPath: /etc/kubernetes/audit.yaml, readOnly: true, pathType: File}
    controllerManager:
      extraArgs:
        - {name: bind-address, value: 0.0.0.0}
        - {name: controllers, value: "*,bootstrapsigner,tokencleaner,-ttl"}
    etcd:
      local:
        extraArgs:
          - {name: listen-metrics-urls, value: "http://0.0.0.0:2381"}
          - {name: tls-min-version, value: TLS1.3}
  kubeProxy: {mode: ipvs, clusterCIDR: 192.168.0.0/16, metricsBindAddress: "0.0.0.0:10249"}
defaults:
  sysctls: {"net.ipv4.conf.*.rp_filter": 0, net.ipv4.ip_forward: 1, net.ipv6.conf.all.forwarding: 0}
  kubelet:
    config:
      clusterDNS: [169.254.20.10, 10.96.0.10]
      clusterDomain: cluster.local
      cgroupDriver: systemd
      containerRuntimeEndpoint: unix:///var/run/containerd/containerd.sock
      protectKernelDefaults: true
      evictionSoft: {memory.available: 500Mi}
      evictionSoftGracePeriod: {memory.available: 90s}
      imageMaximumGCAge: 0s
    extraArgs: {cloud-provider: external}
  files:
    - {path: /etc/kubernetes/manifests/haproxy.yaml, content: "metadata: {name: haproxy, namespace: kube-system}"}
    - path: /etc/kubernetes/audit.yaml
    - path: /etc/kubernetes/pki/webhook.yaml
    - path: /etc/systemd/system/kubelet.service.d/limits.conf
    - path: /etc/containerd/certs.d/quay.io/hosts.toml
    - path: /var/lib/kubelet/seccomp/audit.json
    - {path: /usr/local/bin/report, mode: 755}
    - path: /etc/containerd/conf.d/gpu.toml
      content: |
        version = 3
        [plugins."io.containerd.cri.v1.runtime".containerd.runtimes.gpu]
        runtime_type = "io.containerd.runc.v2"
  containerd:
    config:
      plugins:
        io.containerd.cri.v1.runtime:
          containerd:
            runtimes:
              runsc: {runtime_type: io.containerd.runsc.v1, options: {ConfigPath: /etc/runsc.toml}}
profiles:
  control-plane:
  worker: {kubelet: {config: {staticPodPath: ""}}}
