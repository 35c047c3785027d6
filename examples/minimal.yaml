# One control plane, any number of workers, Calico, and Argo CD filled from Git.
# Tag instances nodeboot:cluster=sandbox, and nodeboot:profile=control-plane or worker.
apiVersion: nodeboot/v1
kind: Cluster
name: sandbox

argocd:
  rootApp:
    repoURL: https://git.example.com/infra/clusters.git
    path: sandbox
