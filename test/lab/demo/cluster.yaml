# The cluster of `make demo`. The lab serves repository/ as demo.git.
apiVersion: nodeboot/v1
kind: Cluster
name: demo
profiles:
  control-plane:
    role: control-plane
  worker:
    role: worker
    labels: {tier: apps}
argocd:
  rootApp:
    repoURL: http://git.lab.test/demo.git
    path: apps
    revision: main
