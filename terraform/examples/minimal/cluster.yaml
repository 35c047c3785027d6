name: small
argocd:
  rootApp:
    repoURL: https://git.example.com/infra/clusters.git
    path: small
    revision: main
