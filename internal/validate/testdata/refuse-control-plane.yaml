name: control-plane
kubernetes:
  endpoint: 192.168.4.4 # refused: the cluster's own range
  imageRepository: registry.example.com/K8s # refused: lower case
  clusterConfiguration:
    networking:
      dnsDomain: My_Domain # refused: not a DNS domain
      podSubnet: "" # refused: would erase
    encryptionAlgorithm: RSA-1024 # refused: RSA-2048
    certificateValidityPeriod: 0s # refused: expired
    featureGates: {InPlacePodVerticalScaling: true} # refused: feature-gates
    apiServer:
      certSANs: ["not a name"] # refused: not an IP address
      extraArgs:
        - {name: anonymous-auth, value: "False"} # refused: --anonymous-auth can't be off
        - {name: enable-bootstrap-token-auth, value: false} # refused: bootstrap token
        - {name: allow-privileged, value: false} # refused: kube-proxy
        - {name: authorization-mode, value: RBAC} # refused: Node and RBAC
        - {name: disable-admission-plugins, value: ServiceAccount} # refused: ServiceAccount
        - {name: enable-admission-plugins, value: "NodeRestriction,PodSecurityPolicy"} # refused: use PodSecurity
        - {name: secure-port, value: 443} # refused: kubernetes.endpoint
        - {name: advertise-address, value: 10.0.0.5} # refused: differs on each control plane
        - {name: bind-address, value: 127.0.0.1} # refused: 0.0.0.0
        - {name: etcd-servers, value: "https://10.0.0.5:2379"} # refused: its own etcd
        - {name: service-cluster-ip-range, value: 172.20.0.0/16} # refused: kubernetes.serviceCIDR
        - {name: insecure-port, value: 0} # refused: was removed
        - {name: --profiling, value: false} # refused: no leading dashes
        - {name: tls-cipher-suites, value: TLS_AES_128_GCM_SHA255} # refused: did you mean TLS_AES_128_GCM_SHA256
        - {name: encryption-provider-config, value: /etc/kubernetes/enc.yaml} # refused: apiServer.extraVolumes
        - {name: audit-policy-file, value: /etc/audit-other/policy.yaml} # refused: doesn't mount
        - {name: audit-log-path, value: /etc/audit/log} # refused: readOnly: false
        - {name: authentication-config, value: /etc/audit/authn.yaml}
      extraVolumes:
        - {name: audit, hostPath: /srv/audit, mountPath: /etc/audit, readOnly: true}
        - {name: Bad_Name, hostPath: /a, mountPath: /a} # refused: lower-case
        - {name: relative, hostPath: b, mountPath: /b} # refused: absolute path
    controllerManager:
      extraArgs:
        - {name: cluster-cidr, value: 10.244.0.0/16} # refused: kubernetes.podCIDR
        - {name: controllers, value: "*,-ttl"} # refused: bootstrapsigner
        - {name: node-cidr-mask-size, value: 8} # refused: from 16 to 32
        - {name: leader-elect, value: false} # refused: act at once
        - {name: cloud-provider, value: aws} # refused: built-in provider
    scheduler:
      extraArgs:
        - {name: config, value: /etc/kubernetes/pki/scheduler.yaml} # refused: scheduler.extraVolumes
    etcd:
      local:
        extraArgs:
          - {name: data-dir, value: /var/lib/etcd/data} # refused: /var/lib/etcd
          - {name: initial-cluster, value: "a=https://10.0.0.5:2380"} # refused: differs on each control plane
          - {name: listen-client-urls, value: "https://127.0.0.1:2379"} # refused: 0.0.0.0:2379
          - {name: force-new-cluster, value: true} # refused: agent restore
          - {name: trusted-ca-file, value: /etc/ssl/ca.pem} # refused: etcd's pod doesn't mount
  kubeProxy:
    clusterCIDR: 10.244.0.0/16 # refused: kubernetes.podCIDR
    mode: userspace # refused: iptables, ipvs or nftables
    metricsBindAddress: ":10249" # refused: 0.0.0.0
    nodePortAddresses: [10.0.0.5] # refused: not a range
    clientConnection: {kubeconfig: /etc/kubernetes/proxy.conf} # refused: mounts only
defaults:
  files:
    - path: /srv/audit/authn.yaml
      content: "anonymous: {enabled: true, conditions: [{path: /livez}, {path: /readyz}]}" # refused: cluster-info
