name: credentials
artifacts: {mirror: "https://u:pw@files.example.com"}
manifests:
  - {url: "https://u:pw@example.com/a.yaml", sha256: "0000000000000000000000000000000000000000000000000000000000000000"}
argocd:
  repositories:
    - url: https://not-a-real-token-000000@git.example.com/a/b.git # refused: {ssm:
  rootApp: {repoURL: "https://TOKEN@github.com/a/b.git"} # refused: argocd.repositories
defaults:
  files:
    - path: /etc/containerd/conf.d/login.toml
      content: "version = 2\n[plugins.'io.containerd.grpc.v1.cri'.registry.configs.'r.example.com'.auth]\npassword = 'pw'" # refused: {ssm:
  containerd:
    config:
      plugins:
        io.containerd.grpc.v1.cri:
          registry:
            configs:
              r.example.com: {auth: {username: u, password: pw}} # refused: containerd.mirrors
