name: golden
profiles:
  master: {role: control-plane, labels: {role: master}, taints: ["role=master:NoSchedule"]}
calico: {mtu: 8951}
secrets:
  - name: bootstrap
    namespace: external-secrets
    data:
      key: {ssm: /golden/key}
argocd:
  networkPolicies: false
  nodeSelector: {role: master}
  params: {server.insecure: true}
  config: {timeout.reconciliation: 60s}
  repositories:
    - url: https://git.example.com/apps.git
      username: deploy
      password: {ssm: /golden/token}
    - url: ssh://git@git.example.com/charts.git
      sshPrivateKey: {ssm: /golden/ssh}
      knownHosts: git.example.com ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA
  rootApp:
    repoURL: https://git.example.com/apps.git
    path: apps
