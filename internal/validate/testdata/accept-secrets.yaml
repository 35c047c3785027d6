# renders: /team/token /team/mirror-password /team/mirror-ca hidden
name: secrets
defaults:
  files:
    - {path: /etc/team/token, content: {ssm: /team/token}}
    - {path: /etc/containerd/conf.d/login.toml, content: {ssm: /team/login}}
  containerd:
    mirrors:
      docker.io:
        - url: https://cache.example.com
          username: nodes
          password: {ssm: /team/mirror-password}
          ca: {ssm: /team/mirror-ca}
