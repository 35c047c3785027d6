# A tour of the spec. Only name is required; docs/spec.md has every field and its default.
apiVersion: nodeboot/v1
kind: Cluster
name: tour

reconcile:
  mode: repair
  interval: 2m

kubernetes:
  version: 1.36.8
  podCIDR: 100.64.0.0/16
  serviceCIDR: 172.20.0.0/16
  endpoint: api.tour.example.com
  certSANs: [kubernetes.example.com]
  clusterConfiguration:
    apiServer:
      extraArgs:
        - {name: event-ttl, value: 6h}
  kubeProxy:
    metricsBindAddress: 0.0.0.0:10249

defaults:
  timezone: Europe/Berlin
  sysctls:
    fs.inotify.max_user_instances: 1024
  proxy:
    http: http://proxy.example.com:3128
    https: http://proxy.example.com:3128
    noProxy: [.example.com]
  kubelet:
    config:
      maxPods: 60
      containerLogMaxSize: 20Mi
  containerd:
    mirrors:
      docker.io: [https://cache.example.com]
      ghcr.io:
        - url: https://private.example.com
          username: nodes
          password: {ssm: /tour/nodes/mirror-password}
  files:
    - path: /etc/motd
      content: |
        This node is managed by nodeboot. Run: agent status

profiles:
  control-plane:
    role: control-plane
    kubeconfigFor: [ubuntu]
  web:
    role: worker
    labels: {node-role.kubernetes.io/web: "", tier: web}
  storage:
    role: worker
    match: {Name: tour-storage-*} # needs no nodeboot:profile tag
    nodeName: tag:Name
    labels: {tier: storage}
    taints:
      - tier=storage:NoSchedule
    modules: [iscsi_tcp]
    packages: [open-iscsi]
    files:
      - {path: /etc/iscsi/iscsid.conf, content: {ssm: /tour/nodes/iscsid.conf}} # 0600, and never shown
    commands:
      - name: iscsid
        check: [systemctl, is-active, --quiet, iscsid]
        run: [systemctl, enable, --now, iscsid]
        timeout: 1m

calico:
  mtu: 1450

namespaces: [monitoring]

secrets:
  - name: vault-token
    namespace: external-secrets
    data:
      token: {ssm: /tour/bootstrap/vault-token}

manifests:
  - apiVersion: scheduling.k8s.io/v1
    kind: PriorityClass
    metadata: {name: platform}
    value: 1000000

argocd:
  flavor: full
  params:
    server.insecure: true
  config:
    timeout.reconciliation: 60s
  repositories:
    - url: https://git.example.com/infra/clusters.git
      username: argocd
      password: {ssm: /tour/bootstrap/git-token}
  projects: [platform]
  rootApp:
    project: platform
    repoURL: https://git.example.com/infra/clusters.git
    path: tour
    revision: main
  patches:
    - target: {kind: Deployment, name: argocd-repo-server}
      patch:
        - {op: add, path: /spec/replicas, value: 2}

backup:
  bucket: example-tour-backups
  prefix: etcd
  kmsKey: alias/tour-backups
