name: prod
kubernetes:
  # Cluster Autoscaler's image, in gitops/templates, has the same minor version.
  version: 1.36.8
  endpoint: api.prod.internal

# The EBS driver removes this taint once the node can mount volumes. Control planes
# don't get it, since they run Argo CD, which installs the driver.
x-worker: &worker
  role: worker
  startupTaints: [ebs.csi.aws.com/agent-not-ready:NoExecute]

profiles:
  control-plane:
    role: control-plane
  general:
    <<: *worker
  batch:
    <<: *worker
    labels: {workload: batch}
    taints: [workload=batch:NoSchedule]

argocd:
  nodeSelector: {node-role.kubernetes.io/control-plane: ""}
  repositories:
    - url: https://git.example.com/infra/clusters.git
      username: argocd
      password: {ssm: /prod/git-token}
  rootApp:
    repoURL: https://git.example.com/infra/clusters.git
    path: prod # a copy of gitops/
    revision: main
