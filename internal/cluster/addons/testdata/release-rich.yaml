name: release
kubernetes: {podCIDR: 172.20.0.0/16, imageRepository: cache.example.com/all}
profiles:
  master: {role: control-plane, taints: ["role=master:NoSchedule"]}
  tools: {role: worker, labels: {pool: tools}, taints: ["tools:NoExecute"]}
calico:
  enabled: true
  version: 3.31.7
  mtu: 8951
  patches:
    - target: {kind: DaemonSet}
      patch: [{op: add, path: /spec/minReadySeconds, value: 5}]
namespaces: [apps]
secrets:
  - {name: bootstrap, namespaces: [apps, vault], labels: {a: b}, data: {key: {ssm: /key}}}
manifests:
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: settings, namespace: apps}, data: {a: b}}
argocd:
  version: v3.5.1
  nodeSelector: {pool: tools}
  params: {reposerver.log.level: warn}
  config: {timeout.reconciliation: 60s}
  patches:
    - target: {kind: Deployment}
      patch: {spec: {replicas: 2}}
  repositories:
    - {url: "https://git.example.com/apps.git", username: deploy, password: {ssm: /token}}
    - url: ssh://git@git.example.com/charts.git
      sshPrivateKey: {ssm: /ssh}
      knownHosts: git.example.com ssh-ed25519 AAAA
  projects: [dev]
  rootApp: {repoURL: "https://git.example.com/apps.git", path: apps, project: dev}
