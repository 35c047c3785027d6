name: prod
kubernetes:
  # The module makes this name lead to the balancer, inside the VPC.
  endpoint: api.prod.internal

profiles:
  control-plane:
    role: control-plane
  general:
    role: worker
  batch:
    role: worker
    labels: {workload: batch}
    taints: [workload=batch:NoSchedule]

backup:
  bucket: example-prod-backups

argocd:
  repositories:
    - url: https://git.example.com/infra/clusters.git
      username: argocd
      password: {ssm: /prod/git-token}
  rootApp:
    repoURL: https://git.example.com/infra/clusters.git
    path: prod
    revision: main
